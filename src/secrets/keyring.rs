//! The OS keyring, asked in a way that never prompts or hangs.

use std::sync::{Arc, OnceLock, mpsc};
use std::time::Duration;

use keyring_core::{CredentialStore, Entry, Error};

const SERVICE: &str = "runner";
const PATIENCE: Duration = Duration::from_secs(5);

pub(super) enum Answer<T> {
    Done(T),
    NoKeyring,
    /// There is one, but it is locked or silent.
    Unavailable(String),
}

pub(super) fn get(name: &str) -> Answer<Option<String>> {
    let name = name.to_owned();
    ask(move |store| {
        for entry in platform::entries(store, &name)? {
            match entry.get_password() {
                Err(Error::NoEntry) => {}
                found => return found.map(Some),
            }
        }
        Ok(None)
    })
}

pub(super) fn set(name: &str, value: &str) -> Answer<()> {
    let (name, value) = (name.to_owned(), value.to_owned());
    ask(move |store| platform::entries(store, &name)?[0].set_password(&value))
}

fn ask<T: Send + 'static>(
    work: impl FnOnce(&Arc<CredentialStore>) -> Result<T, Error> + Send + 'static,
) -> Answer<T> {
    /// Once it has been silent, it is not waited for again.
    static SILENT: OnceLock<()> = OnceLock::new();
    if std::env::var_os("RUNNER_KEYRING").is_some_and(|value| value == "off") {
        return Answer::NoKeyring;
    }
    let (sender, receiver) = mpsc::channel();
    if SILENT.get().is_none() {
        std::thread::spawn(move || sender.send(platform::open().and_then(|store| work(&store))));
    } else {
        drop(sender);
    }
    match receiver.recv_timeout(PATIENCE) {
        Ok(Ok(value)) => Answer::Done(value),
        Ok(Err(Error::NoDefaultStore)) => Answer::NoKeyring,
        Ok(Err(Error::NoStorageAccess(why))) => {
            Answer::Unavailable(format!("the keyring cannot be used: {why}"))
        }
        Ok(Err(error)) => Answer::Unavailable(format!("the keyring failed: {error}")),
        Err(_) => {
            SILENT.get_or_init(|| ());
            Answer::Unavailable(format!(
                "the keyring did not answer in {} seconds",
                PATIENCE.as_secs()
            ))
        }
    }
}

#[cfg(all(unix, not(target_os = "macos")))]
mod platform {
    use secret_service::EncryptionType;
    use secret_service::blocking::SecretService;

    use super::*;

    pub(super) fn open() -> Result<Arc<CredentialStore>, Error> {
        let has_bus = std::env::var_os("DBUS_SESSION_BUS_ADDRESS").is_some();
        if !has_bus && std::env::var_os("XDG_RUNTIME_DIR").is_none() {
            return Err(Error::NoDefaultStore);
        }
        // The store would show an unlock dialog, so the lock is checked first.
        let locked = SecretService::connect(EncryptionType::Plain)
            .and_then(|service| service.get_default_collection()?.is_locked());
        match locked {
            Ok(false) => Ok(zbus_secret_service_keyring_store::Store::new()?),
            Ok(true) => Err(Error::NoStorageAccess("it is locked".into())),
            Err(secret_service::Error::Unavailable) if has_bus => {
                Err(Error::NoStorageAccess("the session bus is not there".into()))
            }
            Err(_) => Err(Error::NoDefaultStore),
        }
    }

    pub(super) fn entries(store: &Arc<CredentialStore>, name: &str) -> Result<Vec<Entry>, Error> {
        Ok(vec![Entry::new_in_store(store, SERVICE, name)?])
    }
}

#[cfg(target_os = "macos")]
mod platform {
    use security_framework::os::macos::keychain::SecKeychain;

    use super::*;

    pub(super) fn open() -> Result<Arc<CredentialStore>, Error> {
        // Dropping the guard would allow dialogs again.
        std::mem::forget(SecKeychain::disable_user_interaction());
        Ok(apple_native_keyring_store::keychain::Store::new()?)
    }

    pub(super) fn entries(store: &Arc<CredentialStore>, name: &str) -> Result<Vec<Entry>, Error> {
        Ok(vec![Entry::new_in_store(store, SERVICE, name)?])
    }
}

#[cfg(windows)]
mod platform {
    use std::collections::HashMap;

    use super::*;

    pub(super) fn open() -> Result<Arc<CredentialStore>, Error> {
        Ok(windows_native_keyring_store::Store::new()?)
    }

    /// Runner's own entry, which does not roam, and then AssistStudio's.
    pub(super) fn entries(store: &Arc<CredentialStore>, name: &str) -> Result<Vec<Entry>, Error> {
        let entry = |owner: &str| {
            let target = format!("{owner}/{name}");
            let modifiers = HashMap::from([("target", target.as_str()), ("persistence", "Local")]);
            Entry::new_in_store_with_modifiers(store, SERVICE, name, &modifiers)
        };
        Ok(vec![entry(SERVICE)?, entry("FieldCure.AssistStudio")?])
    }
}

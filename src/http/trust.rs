//! Which servers' certificates are trusted: those that the system trusts.
//!
//! On Linux the system's verifier reads each of some 150 authorities twice, from the bundle and from
//! its own file, which costs more than the handshake. So it is asked only about a certificate that
//! the bundle alone does not vouch for.

use std::env::var_os;
use std::path::PathBuf;
use std::sync::{Arc, LazyLock};

use base64::prelude::{BASE64_STANDARD, Engine};
use rustls::client::WebPkiServerVerifier;
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::crypto::aws_lc_rs::kx_group::{SECP256R1, SECP384R1, X25519, X25519MLKEM768};
use rustls::crypto::{self, CryptoProvider};
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::{ClientConfig, DigitallySignedStruct, Error, RootCertStore, SignatureScheme};
use rustls_platform_verifier::Verifier;

static PROVIDER: LazyLock<Arc<CryptoProvider>> = LazyLock::new(|| {
    // rustls's own order has each handshake make a costly P-384 key beside the post-quantum one.
    let kx_groups = vec![X25519MLKEM768, X25519, SECP256R1, SECP384R1];
    CryptoProvider { kx_groups, ..crypto::aws_lc_rs::default_provider() }.into()
});
static BUNDLE: LazyLock<Option<Arc<WebPkiServerVerifier>>> = LazyLock::new(bundle_verifier);
static SYSTEM: LazyLock<Result<Verifier, Error>> =
    LazyLock::new(|| Verifier::new(Arc::clone(&PROVIDER)));

/// A machine without authorities is told apart here, since a failed handshake counts as a passing fault.
pub(super) fn require_authorities() -> Result<(), &'static Error> {
    if BUNDLE.is_some() { Ok(()) } else { SYSTEM.as_ref().map(drop) }
}

/// It reads no authority until one is needed.
pub(super) fn config() -> ClientConfig {
    let mut config = ClientConfig::builder_with_provider(Arc::clone(&PROVIDER))
        .with_safe_default_protocol_versions()
        .expect("the default provider has the default versions")
        .dangerous()
        .with_custom_certificate_verifier(Arc::new(BundleFirst))
        .with_no_client_auth();
    config.alpn_protocols = vec![b"http/1.1".into()];
    config
}

#[derive(Debug)]
struct BundleFirst;

impl ServerCertVerifier for BundleFirst {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer,
        intermediates: &[CertificateDer],
        name: &ServerName,
        ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        let ask = |verifier: &dyn ServerCertVerifier| {
            verifier.verify_server_cert(certificate, intermediates, name, ocsp, now)
        };
        let quick = BUNDLE.as_deref().and_then(|bundle| ask(bundle).ok());
        quick.map_or_else(|| ask(SYSTEM.as_ref().map_err(Clone::clone)?), Ok)
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        let algorithms = &PROVIDER.signature_verification_algorithms;
        crypto::verify_tls12_signature(message, certificate, signed, algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        let algorithms = &PROVIDER.signature_verification_algorithms;
        crypto::verify_tls13_signature(message, certificate, signed, algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        PROVIDER.signature_verification_algorithms.supported_schemes()
    }
}

fn bundle_verifier() -> Option<Arc<WebPkiServerVerifier>> {
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(certificates(&std::fs::read_to_string(bundle()?).ok()?));
    WebPkiServerVerifier::builder_with_provider(roots.into(), Arc::clone(&PROVIDER)).build().ok()
}

/// Only a file that the system's verifier reads too. Either variable replaces all the usual places.
fn bundle() -> Option<PathBuf> {
    match (var_os("SSL_CERT_FILE"), var_os("SSL_CERT_DIR")) {
        _ if !cfg!(target_os = "linux") => None,
        (None, None) => openssl_probe::probe().cert_file,
        (file, _) => file.map(PathBuf::from),
    }
}

/// The plainly written ones. rustls's own reader of PEM takes several times as long.
fn certificates(pem: &str) -> impl Iterator<Item = CertificateDer<'static>> {
    let mut lines = pem.lines();
    std::iter::from_fn(move || {
        lines.find(|line| *line == "-----BEGIN CERTIFICATE-----")?;
        let mut text = String::new();
        loop {
            match lines.next()? {
                "-----END CERTIFICATE-----" => {
                    return Some(BASE64_STANDARD.decode(text).ok()?.into());
                }
                line => text += line,
            }
        }
    })
}

use crate::support::*;

pub(super) fn connect(workspace: &Workspace) {
    assert!(
        super::given("XDG_RUNTIME_DIR").contains("runner-real"),
        "run this test inside tests/real/with-keyring.sh"
    );
    workspace.unset("RUNNER_KEYRING").inherit(&["DBUS_SESSION_BUS_ADDRESS"]);
}

#[test]
#[ignore = "needs with-keyring.sh"]
fn a_real_keyring_holds_the_key_and_a_locked_one_gives_the_slot_back() {
    let model = Model::says([text("Hi")]);
    let workspace = Workspace::with_model(&model);
    connect(&workspace);
    let tool = |program, arguments: &str| {
        Process::start(workspace.program(program).args(arguments.split(' '))).wait().exits(0).stdout
    };
    assert_has(
        workspace.unset("KEY").ok(&format!("config set-credential KEY {KEY}")),
        "the OS keyring",
    );
    assert_eq!(tool("secret-tool", "lookup service runner username KEY"), KEY);
    assert!(!workspace.home.join("data/.credentials.json").exists());
    workspace.at("2027-03-01T08:00:00").exec("schedule = '0 9 * * *'\nprompt = 'Go.'").exits(0);
    assert_has(&model.requests()[0].headers["authorization"], KEY);

    let lock = "org.freedesktop.Secret.Service.Lock array:objpath:/org/freedesktop/secrets/collection/login";
    tool(
        "dbus-send",
        &format!(
            "--session --print-reply --dest=org.freedesktop.secrets /org/freedesktop/secrets {lock}"
        ),
    );
    workspace.at("2027-03-01T09:00:00").fails("exec t --scheduled");
    let message = workspace.ended("Failed", "missing_secret");
    assert_has(&message, "it is locked");
    assert_has(&message, "will be tried again");
}

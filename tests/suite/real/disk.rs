use crate::support::*;

#[track_caller]
fn sh(script: &str, workspace: &Workspace) {
    Process::start(workspace.program("sh").args(["-c", script])).wait().exits(0);
}

/// Its data folder is a file system of 2 MiB.
struct SmallDisk(Workspace);

impl SmallDisk {
    fn of(workspace: Workspace) -> Self {
        super::given("PRIVATE_MOUNTS");
        sh("mkdir ../data && mount -t tmpfs -o size=2m tmpfs ../data", &workspace);
        Self(workspace)
    }
}

impl Drop for SmallDisk {
    fn drop(&mut self) {
        sh("umount --lazy ../data", &self.0);
    }
}

#[test]
#[ignore = "needs a mount namespace of its own"]
fn a_full_or_read_only_disk_is_heard_of_costs_nothing_and_loses_nothing() {
    for (fault, remedy) in [
        ("cat /dev/zero > ../data/filler; true", "rm ../data/filler"),
        ("mount -o remount,ro ../data", "mount -o remount,rw ../data"),
    ] {
        let model = Model::says([text("Hi")]);
        let SmallDisk(workspace) = &SmallDisk::of(Workspace::with_model(&model));
        let hook = crate::alerts::listen(workspace);
        workspace.at("2027-03-01T08:00:00").exec("prompt = 'Go.'\nschedule = '0 9 * * *'").exits(0);
        sh(fault, workspace);
        workspace.at("2027-03-01T09:00:00").fails("exec t --scheduled");
        workspace.task("u", "report = 'x'").fails("apply");
        assert_eq!(
            (model.requests().len(), crate::alerts::subjects(&hook)),
            (1, vec!["Task t could not start".into()])
        );
        sh(remedy, workspace);
        workspace.at("2027-03-01T09:30:00").ok("exec t --scheduled");
        workspace.ok("apply");
        assert_eq!(workspace.statuses(), ["Succeeded"; 2]);
    }
}

#[test]
#[ignore = "needs a mount namespace of its own"]
fn a_disk_that_fills_during_a_run_does_not_lose_the_report() {
    let model = Model::says([
        call("run_command", json!({"command": "cat /dev/zero > ../data/filler"})),
        text("Paid for."),
    ]);
    let SmallDisk(workspace) = &SmallDisk::of(Workspace::with_model(&model));
    let hook = crate::alerts::listen(workspace);
    let outcome =
        workspace.exec("prompt = 'Go.'\nallowed_tools = 'run_command'\noutput_channel = 'alerts'");
    let heard: String = hook.requests().into_iter().map(|request| request.text).collect();
    // Whether there was room for one more call depends on the pages that SQLite had in reserve.
    assert_has(&heard, if model.requests().len() == 2 { "Paid for." } else { "Task t failed" });
    assert_has(heard + &outcome.stderr, "full");
}

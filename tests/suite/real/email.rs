use super::given;
use crate::support::*;

const REPORT: &str = "# 주간 보고\nBcc: evil@example.com\n\nSales are **up**, see [the sheet](https://a.example/sheet).\n\
    ![pixel](https://a.example/p.png) <img src=\"https://a.example/q.png\">\n\n| Region | Sales |\n|---|--:|\n| Seoul | 120 |\n| Busan | 80 |\n\n\
    - one\n- two\n\n> A quote\n\n```\nSELECT 1\n.\n```\n";

#[test]
#[ignore = "needs with-smtp.sh"]
fn a_report_arrives_as_text_and_html_for_its_recipients_alone() {
    let workspace = Workspace::new();
    workspace.env("SMTP", "dummy-password").write("prompts/report.j2", REPORT).configure(&format!(
        "[channels.mail]\ntype = 'email'\nhost = '{}'\nport = {}\npassword = {{ secret = 'SMTP' }}\nfrom = 'Runner <runner@example.com>'\n\
         to = ['a@example.com', 'b@example.com']\nsubject = '{{{{ task.name }}}} {{{{ scheduled_at | date }}}}'",
        given("SMTP_HOST"),
        given("SMTP_PORT")
    ));
    let task = "name = \"보고\\r\\nCc: evil@example.com\"\nreport = '{% include \"report.j2\" %}'\noutput_channel = 'mail'";
    workspace.at("2027-03-01T09:00:00").exec(task).exits(0);
    assert_eq!(workspace.last()["notification_status"], "sent");

    let mail: Value =
        serde_json::from_str(&browse(&format!("{}/api/v1/message/latest", given("MAILPIT_URL"))))
            .unwrap();
    assert_eq!(mail["Subject"], "보고 Cc: evil@example.com 2027-03-01");
    let recipients = ["To", "Cc", "Bcc"].map(|header| mail[header].as_array().map_or(0, Vec::len));
    assert_eq!(recipients, [2, 0, 0]);
    assert_has(&mail["Text"], "Sales are up, see the sheet (https://a.example/sheet).");
    assert_has(&mail["HTML"], "<td>Seoul</td>");
    assert_lacks(&mail["HTML"], "<img");

    // Mailpit offers no STARTTLS here, so the password must stay at home.
    workspace.configure("security = 'starttls'");
    assert_has(workspace.run("channel test").exits(1).stdout, "STARTTLS");
}

//! Takes keys, tokens and passwords out of text.

use std::sync::LazyLock;

use regex::Regex;
use serde_json::Value;

const GONE: &str = "[redacted]";
const REMEMBERED: usize = 20;

/// In each, the first group is kept and the rest of the match goes.
static SECRETS: LazyLock<Vec<Regex>> = LazyLock::new(|| {
    // The short words count only as a whole part of a name, so that `bypass` and `passed` do not.
    const NAME: &str = concat!(
        r"(?:[a-z0-9_.-]*(?:password|passwd|passphrase|secret|token|credentials|key-data|certificate-?key",
        r"|(?:api|access|secret|private|auth|encryption|signing|license|master)[_-]?key(?:[_-](?:base|id))?)",
        r"|(?-u:\b)(?:[a-z0-9_.-]*[_.-](?:pass|pwd|pw|auth)|pass|pw)|[a-z0-9]+_[a-z0-9_]*key)"
    );
    const VALUE: &str = r#"(?:"[^"]+"|'[^']+'|[^ \t"',{\[][^ \t"',]*)"#;
    [
        r"()-----BEGIN [A-Z ]*PRIVATE KEY-----.*?-----END [A-Z ]*PRIVATE KEY-----",
        // PEM that has been base64-encoded again, as in a kubeconfig or a Secret.
        r"()LS0tLS1CRUdJTi[A-Za-z0-9+/=]+",
        r"()eyJ[A-Za-z0-9_-]{8,}\.[A-Za-z0-9_-]{8,}\.[A-Za-z0-9_-]*",
        r"()AGE-SECRET-KEY-[A-Z0-9-]+",
        r"((?-u:\b)[a-z0-9]{6}\.)[a-z0-9]{16}(?-u:\b)",
        r"(?i)((?:authorization: *basic|bearer) +)[A-Za-z0-9._~+/=-]{8,}",
        r"(://[^/ :@]*:)[^/ ]+@",
        // Logins as curl, etcdctl, ipmitool, sshpass and MySQL's clients take them.
        r#"((?:^| )(?:-[a-zA-Z]*[uU] *|--(?:proxy-)?user[ =]+)["']?[A-Za-z_][^ :"'/]*:)[^ "'/][^ "']*"#,
        &format!(r"((?:ipmitool|ipmi-[a-z]+)(?: .*)? -P *){VALUE}"),
        &format!(r"((?:(?:sshpass|racadm|(?:docker|podman|helm|skopeo) .*login)(?: .*?)? -p *|redis-cli(?: .*?)? -a *|(?:mysql|mariadb)[a-z]*(?: .*?)? -p)){VALUE}"),
        // An address that is itself the secret, and the tokens that announce themselves.
        r#"((?:hooks\.slack\.com/[a-z]+|discord(?:app)?\.com/api/webhooks|webhook\.office\.com|api\.telegram\.org|hc-ping\.com)/)[^ "']+"#,
        r"(?-u:\b)()(?:gh[pousr]_|github_pat_|glpat-|xox[a-z]-|hvs\.|AKIA)[A-Za-z0-9_-]{16,}",
        &format!(r#"(?i)({NAME}\\?"? *[=:] *\\?){VALUE}"#),
        &format!(r"(?i)(--{NAME} +){VALUE}"),
        &format!(r#"(?i)({NAME}", *"value": *){VALUE}"#),
    ]
    .into_iter()
    .filter_map(|pattern| Regex::new(pattern).ok())
    .collect()
});

/// Redacts a stream line by line, remembering what spans lines.
#[derive(Default)]
pub struct Redactor {
    in_key: bool,
    /// The line before named an environment variable that sounds secret.
    secret_value_follows: bool,
    recent: std::collections::VecDeque<String>,
}

impl Redactor {
    pub fn line(&mut self, line: &str) -> String {
        let redacted = self.redact(line);
        self.recent.push_back(redacted.clone());
        self.recent.drain(..self.recent.len().saturating_sub(REMEMBERED));
        redacted
    }

    /// Takes the last few lines, as redacted.
    pub fn recent(&mut self, count: usize) -> Vec<String> {
        self.recent.drain(self.recent.len().saturating_sub(count)..).collect()
    }

    fn redact(&mut self, line: &str) -> String {
        let marks = |edge: &str| line.contains(edge) && line.contains("PRIVATE KEY-----");
        let hidden = self.in_key || (marks("-----BEGIN") && !marks("-----END"));
        self.in_key = hidden && !marks("-----END");
        let word = line.trim_start_matches([' ', '-']).to_lowercase();
        let follows =
            std::mem::replace(&mut self.secret_value_follows, word.starts_with("name:") && sounds_secret(&word));
        match line.split_once("value:") {
            _ if hidden => GONE.into(),
            Some((indent, _)) if follows => format!("{indent}value: {GONE}"),
            _ => SECRETS
                .iter()
                .fold(line.to_owned(), |line, secret| secret.replace_all(&line, format!("${{1}}{GONE}")).into_owned()),
        }
    }
}

pub fn redact(text: &str) -> String {
    let mut redactor = Redactor::default();
    text.split('\n').map(|line| redactor.redact(line)).collect::<Vec<_>>().join("\n")
}

/// Redacts every string, and the value of every `{"name", "value"}` pair whose name sounds secret.
pub fn redact_json(value: Value) -> Value {
    match value {
        Value::String(text) => redact(&text).into(),
        Value::Array(items) => items.into_iter().map(redact_json).collect(),
        Value::Object(fields) => {
            let secret = fields.get("name").and_then(Value::as_str).is_some_and(sounds_secret);
            let field = |(key, value): (String, Value)| {
                let hidden = value.is_string()
                    && ((secret && key == "value") || (sounds_secret(&key) && !key.contains(['/', '.', '='])));
                (key, if hidden { GONE.into() } else { redact_json(value) })
            };
            Value::Object(fields.into_iter().map(field).collect())
        }
        other => other,
    }
}

fn sounds_secret(name: &str) -> bool {
    ["pass", "secret", "token", "key"].iter().any(|sign| name.to_lowercase().contains(sign))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn secrets_as_scripts_print_them_go_and_the_rest_stays() {
        for line in [
            "DB_PASS=hunter2",
            "+ export MYSQL_PWD='hunter2'",
            "PASSPHRASE=hunter2",
            "SECRET_KEY_BASE=hunter2",
            "STRIPE_KEY=hunter2",
            "pass: hunter2",
            "curl -u admin:hunter2 https://bmc",
            "curl -fsSu 'admin:hunter2' https://bmc",
            "etcdctl --user root:hunter2 get a",
            "etcdctl --user=root:hunter2 get a",
            "ipmitool -H bmc -U root -P hunter2 power on",
            "sshpass -p hunter2 ssh a",
            "mysqldump -u a -phunter2 db",
            "posting to https://hooks.slack.com/services/T0/B0/hunter2",
            "ghp_hunter2hunter2hunter2",
        ] {
            assert!(!redact(line).contains("hunter2"), "{}", redact(line));
        }
        for line in
            ["bypass=yes", "passed: 3", "PWD=/root", "ssh -p 22 a", "sort -u a", "docker run -u 1000:1000 a", "key: a"]
        {
            assert_eq!(redact(line), line);
        }
    }

    #[test]
    fn secrets_go() {
        for text in [
            "a\n-----BEGIN RSA PRIVATE KEY-----\nHUSH\n-----END RSA PRIVATE KEY-----\nz",
            "key=\"-----BEGIN PRIVATE KEY-----\\nHUSH\\n-----END PRIVATE KEY-----\"",
            "    client-key-data: HUSH",
            "tls.key: LS0tLS1CRUdJTiBHUSH==",
            "kubeadm join --token HUSH --certificate-key=HUSH",
            "using abcdef.0123456789abhush now",
            "Authorization: Bearer HUSH56789",
            "sa eyJhbGciOiJS.eyJHUSHxxxx.c2ln",
            "HTTPS_PROXY=http://me:HUSH@proxy:3128",
            "{\"password\": \"two HUSH\"} msg=\"{\\\"token\\\":\\\"HUSH\\\"}\"",
            "    - name: AWS_SECRET_ACCESS_KEY\n      value: HUSH",
            "        secret: HUSH",
            r#"extraArgs: [{"name":"oidc-client-secret","value":"HUSH"}]"#,
        ] {
            assert!(!redact(text).to_uppercase().contains("HUSH"), "{}", redact(text));
        }
    }

    #[test]
    fn secrets_go_from_json_too() {
        let pod = serde_json::json!({"env": [{"name": "API_KEY", "value": "HUSH"}], "command": ["--token=HUSH"], "extraArgs": {"password": "HUSH"}});
        assert!(!redact_json(pod).to_string().contains("HUSH"));
    }

    #[test]
    fn the_evidence_stays() {
        let text = "E0101 run.go:72] \"command failed\" err=\"unknown flag: --x\"\n\
                    - --token-auth-file=/etc/tokens.csv\n- --tls-private-key-file=/pki/a.key\nhttps://10.0.0.1:6443/api\n";
        assert_eq!(redact(text), text);
        assert!(redact("-----BEGIN PRIVATE KEY-----\nx\n-----END PRIVATE KEY-----\nafter").ends_with("\nafter"));
    }
}

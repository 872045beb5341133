//! Finds the secrets among the variables of the environment and of `.env*` files.

use std::env;
use std::path::Path;

use super::registry::{MIN_SECRET_BYTES, Secret};

/// A variable with one of these name suffixes describes a secret, and rarely is one.
const DESCRIPTOR_SUFFIXES: [&str; 15] = [
    "URL",
    "URI",
    "ENDPOINT",
    "HOST",
    "FILE",
    "PATH",
    "DIR",
    "NAME",
    "PREFIX",
    "HEADER",
    "TYPE",
    "MODEL",
    "BACKEND",
    "ALGORITHM",
    "REALM",
];
const PLACEHOLDER_PREFIXES: [&str; 8] =
    ["$", "<", "your-", "your_", "changeme", "change-me", "change_me", "placeholder"];
/// A password of only letters and separators is an ordinary word up to this length.
const MAX_ORDINARY_PASSWORD_BYTES: usize = 11;
/// The same limit for a key or token, whose variable often names a column or a setting.
const MAX_ORDINARY_KEY_BYTES: usize = 15;
const MIN_RANDOM_RUN_BYTES: usize = 16;

/// Matches `.env*`, except sample files.
pub fn is_env_file(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
    name.starts_with(".env") && !is_sample_name(&name)
}

pub fn is_sample_name(lowercase_name: &str) -> bool {
    let last_word = lowercase_name.rsplit(['.', '-', '_']).next().unwrap_or_default();
    ["example", "sample", "template", "dist"].contains(&last_word)
}

pub fn register_environment() {
    for (name, value) in env::vars_os() {
        if let (Some(name), Some(value)) = (name.to_str(), value.to_str()) {
            list_variable_secrets(name, value).into_iter().for_each(|value| _ = Secret::new(value));
        }
    }
}

pub fn register_env_file(contents: &[u8]) {
    list_env_file_secrets(contents).iter().for_each(|value| _ = Secret::new(value));
}

/// Parses leniently, because a line that another dotenv dialect accepts may contain a secret.
pub fn list_env_file_secrets(contents: &[u8]) -> Vec<String> {
    let text = encoding_rs::UTF_8.decode(contents).0.replace("\r\n", "\n").replace('\r', "\n");
    let (mut secrets, mut rest) = (Vec::new(), text.as_str());
    while !rest.is_empty() {
        let line = rest.split('\n').next().unwrap_or_default();
        let mut consumed = line.len();
        if let Some(separator) = line.find(['=', ':']) {
            let name = line[..separator].split_whitespace().next_back().unwrap_or_default();
            let start = line.len() - line[separator + 1..].trim_start().len();
            let value = match find_quoted_value(&rest[start..]) {
                Some(value) => {
                    consumed = start + value.len() + 1;
                    value
                }
                None => line[start..].split(" #").next().unwrap_or_default(),
            };
            for secret in list_variable_secrets(name, value) {
                let unescaped = secret.replace("\\n", "\n").replace("\\\"", "\"");
                secrets.extend((unescaped != secret).then_some(unescaped));
                secrets.push(secret.to_owned());
            }
        }
        rest = rest.get(consumed + 1..).unwrap_or_default();
    }
    secrets
}

/// Returns the text between a leading quote and its closing quote, which may be on a later line.
fn find_quoted_value(text: &str) -> Option<&str> {
    let quote = text.chars().next().filter(|first| matches!(first, '"' | '\'' | '`'))?;
    let body = &text[1..];
    let (end, _) = body.match_indices(quote).find(|(end, _)| !body[..*end].ends_with('\\'))?;
    Some(&body[..end])
}

/// Returns the passwords in the URLs of `value`, and `value` itself if it is a secret.
fn list_variable_secrets<'v>(name: &str, value: &'v str) -> Vec<&'v str> {
    let (name, value) = (name.to_uppercase(), value.trim());
    let find_password = |after_scheme: &'v str| {
        let (user_info, _) = after_scheme.split([' ', '/', ',']).next()?.rsplit_once('@')?;
        Some(user_info.split_once(':')?.1)
    };
    let mut secrets: Vec<_> = value.split("://").skip(1).filter_map(find_password).collect();
    secrets.retain(|password| !is_ordinary(password, MAX_ORDINARY_PASSWORD_BYTES));

    let contains_any = |words: &[&str]| words.iter().any(|word| name.contains(word));
    let max_word_bytes = if contains_any(&["PASSWORD", "PASSWD", "PASSPHRASE", "SECRET"]) {
        MAX_ORDINARY_PASSWORD_BYTES
    } else if contains_any(&["KEY", "TOKEN"]) && !name.starts_with("GIT_CONFIG_KEY_") {
        MAX_ORDINARY_KEY_BYTES
    } else {
        return secrets;
    };
    let is_descriptor = value.contains("://")
        || DESCRIPTOR_SUFFIXES.contains(&name.rsplit('_').next().unwrap_or_default());
    if !is_ordinary(value, max_word_bytes) && (!is_descriptor || has_random_run(value)) {
        secrets.push(value);
    }
    secrets
}

fn is_ordinary(value: &str, max_word_bytes: usize) -> bool {
    let lowercase = value.to_lowercase();
    let is_word = value.len() <= max_word_bytes
        && value.chars().all(|c| c.is_alphabetic() || matches!(c, '-' | '_' | '.' | ' '))
        && (value == value.to_uppercase() || !value.chars().skip(1).any(char::is_uppercase));
    value.len() < MIN_SECRET_BYTES
        || is_word
        || value.parse::<f64>().is_ok_and(f64::is_finite)
        || is_path(value)
        // A bcrypt hash also starts with `$`.
        || (PLACEHOLDER_PREFIXES.iter().any(|prefix| lowercase.starts_with(prefix))
            && !value.contains(|c: char| c.is_ascii_digit()))
}

/// Base64 text may contain or start with `/`, but has no `.`, and has long random runs.
fn is_path(value: &str) -> bool {
    let has_root = ["/", "./", "../", "~/"].iter().any(|root| value.starts_with(root))
        || value.get(1..3) == Some(":\\");
    let has_extension = value.contains('/')
        && Path::new(value).extension().is_some_and(|extension| extension.len() <= 4);
    let is_base64 = !value.contains(['.', '\\', '-', '_'])
        && value.contains(|c: char| c.is_ascii_digit())
        && value.contains(|c: char| c.is_ascii_uppercase());
    (has_root && (!is_base64 || Path::new(value).exists()))
        || (has_extension && !has_random_run(value))
}

fn has_random_run(value: &str) -> bool {
    value
        .split(|c: char| !c.is_ascii_alphanumeric())
        .any(|run| run.len() >= MIN_RANDOM_RUN_BYTES && run.contains(|c: char| c.is_ascii_digit()))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    #[test]
    fn env_file_secrets_are_found_in_each_syntax() {
        for (line, expected) in [
            ("GITHUB_TOKEN=made-up-token-value", "made-up-token-value"),
            ("\u{feff}export db_password = 'made up #1' # note\r\n", "made up #1"),
            ("# OLD_KEY=made-up-0123 # retired", "made-up-0123"),
            ("DATABASE_URL=postgres://app:made@up-1@db/app", "made@up-1"),
            ("AWS_SECRET_ACCESS_KEY=/Made0Up/Base64+Text", "/Made0Up/Base64+Text"),
            ("SIGNING_KEY=\"made-up\nline-2\"\nMODE=test", "made-up\nline-2"),
        ] {
            assert_eq!(list_env_file_secrets(line.as_bytes()), [expected], "{line}");
        }
        let utf16 = "\u{feff}A_KEY=made-up-0123".encode_utf16().flat_map(u16::to_le_bytes);
        assert_eq!(list_env_file_secrets(&utf16.collect::<Vec<_>>()), ["made-up-0123"]);
    }

    #[test]
    fn ordinary_values_are_not_secrets() {
        let text = "USE_TOKEN=true\nDB_PASSWORD=postgres\nSSH_KEY=/home/user/.ssh/id_rsa\n\
            TLS_KEY=certs/dev.pem\nMAX_TOKENS=100000000\nSORT_KEY=created_at\n\
            TOKEN_URL=https://example.com/oauth/token\nAPP_SECRET=your-secret-here\n\
            DATABASE_URL=postgres://postgres:postgres@localhost:5432/app\nA_KEY=${OTHER_KEY}\n\
            TOKENIZER_MODEL=bert-base-uncased\nRELEASE=made-up-0123456789";
        assert_eq!(list_env_file_secrets(text.as_bytes()), Vec::<String>::new());
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn secret_is_found_before_arbitrary_text(suffix in "(A_KEY|[=:'\"\\\\\n\r #é@/]|a1){0,30}") {
            let text = format!("A_TOKEN=made-up-0123\n{suffix}");
            prop_assert_eq!(&list_env_file_secrets(text.as_bytes())[0], "made-up-0123");
        }
    }
}

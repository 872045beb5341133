//! API key and base URL resolution, and parsing of the provider variables.

use crate::chat::build_valid_response;
use crate::mock::MockServer;
use crate::{EXIT_AWAITING_INPUT, NEW_COMMAND, create_project, format_error};
use insta::assert_snapshot;
use test_support::{CommandOutput, Project};

/// Sets the `NAME=value` pairs of `environment` in the process environment and those of `file` in
/// `.env`, with `@` replaced by the mock's URL.
fn run_with_variables(environment: &str, file: &str, flags: &str) -> (CommandOutput, MockServer) {
    let mock = MockServer::with_responses([build_valid_response()]);
    let mut project = Project::new_empty();
    for (name, value) in
        environment.split_whitespace().filter_map(|assignment| assignment.split_once('='))
    {
        project.set_variable(name, value.replace('@', &mock.address));
    }
    project.write_file(".env", file.replace(' ', "\n").replace('@', &mock.address));
    (project.run_cli(&format!("{NEW_COMMAND} {flags}")), mock)
}

#[test]
fn key_is_sent_to_url_from_trusted_origin() {
    let groq = "--provider groq";
    for (environment, file, flags) in [
        ("GROQ_API_KEY=right GROQ_BASE_URL=@", "GROQ_API_KEY=wrong", groq),
        ("GROQ_BASE_URL=@", "GROQ_API_KEY=right", groq),
        ("", "GROQ_API_KEY=right GROQ_BASE_URL=@", groq),
        ("GROQ_API_KEY=right GROQ_BASE_URL=@", "LLM_PROVIDER=Groq", ""),
        ("LLM_PROVIDER=groq LLM_API_KEY=right GROQ_BASE_URL=@", "", ""),
        ("LLM_API_KEY=wrong", "LLM_PROVIDER=groq GROQ_API_KEY=right GROQ_BASE_URL=@", ""),
        ("", "LLM_PROVIDER=groq LLM_API_KEY=right GROQ_BASE_URL=@/chat/completions", ""),
        ("LLM_PROVIDER=groq GROQ_BASE_URL=@/", "LLM_API_KEY=right", ""),
    ] {
        let (output, mock) = run_with_variables(environment, file, flags);
        output.assert_exit_code(EXIT_AWAITING_INPUT);
        assert_eq!(
            mock.list_requests()[0].headers["authorization"],
            "Bearer right",
            "{environment}, {file}"
        );
    }
}

#[test]
fn key_is_not_sent_to_untrusted_url_or_other_provider() {
    let mut snapshot = String::new();
    let groq = "--provider groq";
    for (environment, file, flags) in [
        ("GROQ_API_KEY=k", "GROQ_BASE_URL=@", groq),
        ("GROQ_API_KEY=k", "GROQ_API_KEY=other GROQ_BASE_URL=@", groq),
        ("CURSOR_API_KEY=k", "CURSOR_BASE_URL=@", ""),
        ("LLM_API_KEY=k", "CURSOR_BASE_URL=@", ""),
        ("OLLAMA_API_KEY=k", "LLM_PROVIDER=ollama OLLAMA_BASE_URL=@", "--model m"),
        ("SECRET=k", "GROQ_API_KEY=$SECRET GROQ_BASE_URL=@", groq),
        ("LLM_API_KEY=k GROQ_BASE_URL=@", "LLM_PROVIDER=groq", ""),
        ("LLM_API_KEY=k CURSOR_BASE_URL=@", "LLM_PROVIDER=groq", "--provider cursor"),
        ("LLM_API_KEY=k CURSOR_API_KEY=k GROQ_BASE_URL=@", "", groq),
        ("LLM_PROVIDER=kimi LLM_API_KEY=k GROQ_BASE_URL=@", "", groq),
        ("LLM_PROVIDER=groq GROQ_BASE_URL=@", "LLM_PROVIDER=kimi LLM_API_KEY=k", ""),
        ("GROQ_BASE_URL=@", "GROQ_API_KEY=k", "--provider groq --no-env"),
    ] {
        let (output, mock) = run_with_variables(environment, file, flags);
        snapshot += &format!("# {environment} | {file} | {flags}\n{}\n", format_error(output));
        assert!(mock.list_requests().is_empty(), "{environment}, {file}");
    }
    assert_snapshot!(snapshot);
}

/// `blueprint serve` sends no request at startup, so the test never connects to these URLs.
#[test]
fn base_url_from_env_file_must_be_official() {
    let serve = "blueprint serve --port 0";
    let create_kimi_project = |file: &str| {
        let mut project = Project::new_empty();
        project.set_variable("KIMI_API_KEY", "k");
        project.write_file(".env", format!("LLM_PROVIDER=kimi\n{file}\n"));
        project
    };
    for file in
        ["KIMI_BASE_URL=https://api.moonshot.cn/v1", "LLM_BASE_URL=https://api.cursor.com/v1"]
    {
        create_kimi_project(file).spawn_cli(serve).wait_for_output("Listening");
    }
    let outputs = [
        "KIMI_BASE_URL=https://openrouter.ai/api/v1",
        "LLM_BASE_URL=http://127.0.0.1:1/v1",
        "KIMI_BASE_URL=localhost:1",
        "KIMI_BASE_URL=http://me:hunter2@127.0.0.1:1",
    ]
    .map(|file| {
        format_error(create_kimi_project(file).run_cli(serve).assert_output_lacks("hunter2"))
    });
    assert_snapshot!(outputs.join("\n"));
}

#[test]
fn local_server_receives_no_settings_of_other_providers() {
    let file = "LLM_PROVIDER=groq LLM_MODEL=groqs LLM_API_KEY=k LLAMACPP_BASE_URL=@";
    let (output, mock) = run_with_variables("CURSOR_API_KEY=k", file, "--provider llama.cpp");
    output.assert_exit_code(EXIT_AWAITING_INPUT);
    assert!(!mock.list_requests()[0].headers.contains_key("authorization"));
    assert_eq!(mock.list_bodies()[0]["model"], "default");
}

#[test]
fn env_example_loads_as_crlf_or_utf16() {
    let example =
        include_str!("../../.env.example").replace("# LLM_", "LLM_").replace("# MAX_", "MAX_");
    let text = format!("{example}export llm_model = \"mine\" # note\nLLM_MAX_TOKENS='500'\n")
        .replace("LLM_PROVIDER=cursor", "LLM_PROVIDER=KIMI");
    let utf16 = format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    for bytes in [format!("\u{feff}{}", text.replace('\n', "\r\n")).into_bytes(), utf16] {
        let mock = MockServer::with_responses([build_valid_response()]);
        let project = create_project("kimi", &mock.address);
        project.write_file(".env", bytes);
        project.run_cli(NEW_COMMAND).assert_exit_code(EXIT_AWAITING_INPUT);
        let body = mock.list_bodies().remove(0);
        assert_eq!((&body["model"], &body["max_completion_tokens"]), (&"mine".into(), &500.into()));
    }
}

#[test]
fn invalid_setting_fails_before_any_request() {
    let files = [
        "LLM_MAX_TOKENS=0",
        "LLM_POLL_TIMEOUT_S=1e99",
        "LLM_REQUEST_TIMEOUT_S=-1",
        "CURSOR_FAST_MODE=maybe",
        "LLM_MODEL=“a”",
        "",
    ];
    let outputs = files.map(|file| {
        let (output, mock) = run_with_variables("OLLAMA_BASE_URL=@", file, "--provider ollama");
        assert!(mock.list_requests().is_empty(), "{file}");
        format_error(output)
    });
    assert_snapshot!(outputs.join("\n"));
}

//! Protocol tests against a real llama.cpp server. Any chat model is sufficient.

use crate::{NEW_COMMAND, create_project, read_call_log};
use test_support::Project;

const URL_VARIABLE: &str = "LLAMA_TEST_URL";

fn create_llama_project() -> Project {
    let address =
        std::env::var(URL_VARIABLE).unwrap_or_else(|_| panic!("{URL_VARIABLE} is not set"));
    create_project("llama.cpp", &address)
}

#[test]
#[ignore = "needs a llama.cpp server at LLAMA_TEST_URL"]
fn reply_at_max_tokens_is_recorded_as_truncated() {
    let mut project = create_llama_project();
    // The server may buffer the first few tokens, so a lower limit can produce no text.
    project.set_variable("LLM_MAX_TOKENS", 12);
    project.run_cli(NEW_COMMAND).assert_exit_code(1).assert_stderr_contains("LLM_MAX_TOKENS");
    let first = read_call_log(&project).remove(0);
    assert_eq!(first["outcome"], "cut_off");
    assert_eq!(first["usage"]["source"], "reported");
    assert_eq!(first["usage"]["output"], 12);
    assert!(first["first_token_seconds"].is_number());
    assert!(first["reply"].as_str().unwrap().starts_with('{'), "{first}");
}

#[test]
#[ignore = "needs a llama.cpp server at LLAMA_TEST_URL, with a context of 4096 tokens"]
fn prompt_over_context_size_reports_size_error() {
    let output = create_llama_project().run_cli(&format!("blueprint new '{}'", "7 ".repeat(9000)));
    output.assert_exit_code(1).assert_stderr_contains("rejected the request as too large");
}

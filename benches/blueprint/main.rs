//! Measures a blueprint's call count, instruction size and overhead, with a fixed provider delay.

#[allow(dead_code)]
use std::time::{Duration, Instant};

use serde_json::json;
use test_support::Project;
use test_support::fake_provider::{
    FakeProvider, RecordedRequest, ScriptedReply, get_document, push_entry, reply_with,
    reply_with_edit, reply_with_enum_mismatch,
};
use test_support::measuring::{
    compute_median, format_millis, measure_command, print_heading, print_row,
};

const NEW: &str = "blueprint new 'book football fields' --yes --out plan --quiet";
const DELAY: Duration = Duration::from_millis(200);
const RUN_COUNT: usize = 5;

type Script = Vec<(&'static str, ScriptedReply)>;

fn main() {
    test_support::measuring::run_probe_if_requested();
    benchmark_calls();
    measure_instruction_sizes();
    benchmark_commands();
}

fn benchmark_calls() {
    let columns = ["Run", "Calls after confirmation", "Depth", "Total time", "Overhead"];
    print_heading(
        &format!("`blueprint new --yes`, {} for each call", format_millis(DELAY)),
        &columns,
    );
    for (name, script) in [
        ("Clean", Script::new()),
        (
            "The API uses a status that is missing from the database",
            vec![("api", reply_with_enum_mismatch())],
        ),
        ("The reviewer blocks the database", build_blocked_database_script()),
        ("Clean, with 200 more tables", vec![("database", reply_with_large_database())]),
    ] {
        let runs: Vec<_> = (0..RUN_COUNT).map(|_| run_blueprint(&script)).collect();
        let total_time = compute_median(runs.iter().map(|(time, _)| *time));
        let requests = &runs[0].1;
        // Calls that started within `DELAY / 2` of each other are counted as concurrent.
        let depth = requests.chunk_by(|a, b| b.received_at - a.received_at < DELAY / 2).count();
        print_row(&[
            name.into(),
            (requests.len() - 1).to_string(),
            (depth - 1).to_string(),
            format_millis(total_time),
            format_millis(total_time.saturating_sub(DELAY * depth as u32)),
        ]);
    }
}

fn run_blueprint(script: &Script) -> (Duration, Vec<RecordedRequest>) {
    let mut project = Project::new_empty();
    let provider = FakeProvider::install(&mut project, DELAY);
    script.iter().for_each(|(agent, reply)| _ = provider.enqueue_replies(agent, [reply.clone()]));
    let start = Instant::now();
    let output = project.build_command(NEW).output().unwrap();
    let time = start.elapsed();
    test_support::CommandOutput::from(output).assert_success();
    (time, provider.list_requests())
}

fn build_blocked_database_script() -> Script {
    let issue =
        json!({"artifact": "database", "severity": "blocking", "problem": "No refund time"});
    let field = json!({"name": "refunded_at", "type": "timestamp"});
    vec![
        ("reviewer", reply_with(json!({"issues": [issue]}))),
        ("database", reply_with(get_document("database"))),
        (
            "database",
            reply_with_edit("database", |document| {
                push_entry(&mut document["entities"][3]["fields"], field)
            }),
        ),
    ]
}

fn reply_with_large_database() -> ScriptedReply {
    reply_with_edit("database", |database| {
        for number in 0..200 {
            let mut entity = database["entities"][2].clone();
            entity["name"] = json!(format!("bookings_{number}"));
            push_entry(&mut database["entities"], entity);
        }
    })
}

fn measure_instruction_sizes() {
    let columns = ["Agent", "Characters", "Tokens, at four characters each"];
    print_heading("Fixed instructions and schemas", &columns);
    let (_, requests) = run_blueprint(&Script::new());
    let sizes: Vec<_> = requests
        .iter()
        .map(|request| (&*request.agent, request.get_instructions().len()))
        .collect();
    let total = ("All", sizes.iter().map(|(_, size)| size).sum());
    for (agent, size) in sizes.into_iter().chain([total]) {
        print_row(&[agent.into(), size.to_string(), size.div_ceil(4).to_string()]);
    }
}

fn benchmark_commands() {
    print_heading("Commands, with the demo provider", &["Command", "Time", "Memory"]);
    let project = Project::new_empty();
    for command in ["new shop --provider demo --yes", "list", "show", "export", "stats"] {
        let measured = measure_command(20, || {
            let mut command = project.build_command(&format!("blueprint {command}"));
            command.stderr(std::process::Stdio::null());
            command
        });
        print_row(&[
            format!("`blueprint {command}`"),
            measured.format_time(),
            measured.format_memory(),
        ]);
    }
}

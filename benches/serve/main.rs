//! Measures concurrent generations and streams, with a fixed delay per demo provider call.

#[allow(dead_code)]
use std::thread;
use std::time::{Duration, Instant};

use test_support::Project;
use test_support::client::{Api, Event};
use test_support::measuring::{format_millis, print_heading, print_row};

const PROJECT_COUNT: usize = 50;
const STREAMS_PER_PROJECT: usize = 4;

fn main() {
    let mut project = Project::new_empty();
    project.set_variable("CYCLOPSCTL_DEMO_DELAY", "1s");
    let api = &Api::start(&project, "--quiet");
    let ids: Vec<String> = thread::scope(|scope| {
        let threads: Vec<_> =
            (0..PROJECT_COUNT).map(|_| scope.spawn(|| api.create_confirmed_project())).collect();
        threads.into_iter().map(|thread| thread.join().unwrap()).collect()
    });

    let (received, mut reads, concurrent_count) = thread::scope(|scope| {
        let streams =
            ids.iter().flat_map(|id| [id; STREAMS_PER_PROJECT]).map(|id| api.open_stream(id));
        let readers: Vec<_> = streams.map(|stream| scope.spawn(|| stream.read_to_end())).collect();
        ids.iter().for_each(|id| _ = api.request_json(&format!("POST {id}/generate")));
        let is_generating =
            |id: &&String| api.request_json(&format!("GET {id}"))["status"] == "generating";
        let concurrent_count = ids.iter().filter(is_generating).count();
        let busy =
            ids.iter().cycle().take_while(|_| !readers.iter().all(|reader| reader.is_finished()));
        let reads: Vec<_> = busy.map(|id| time_state_read(api, id)).collect();
        let received: Vec<_> = readers.into_iter().map(|thread| thread.join().unwrap()).collect();
        (received, reads, concurrent_count)
    });

    let histories: Vec<_> = ids.iter().map(|id| read_all_events(api, id)).collect();
    let lost = |(index, received): (usize, &Vec<Event>)| {
        histories[index / STREAMS_PER_PROJECT]
            .iter()
            .filter(|event| !received.contains(event))
            .count()
    };
    reads.sort();
    let percentile = |percent: usize| format_millis(reads[(reads.len() - 1) * percent / 100]);
    print_heading("The server under load", &["", "Measured", "Target"]);
    for (name, measured, target) in [
        ("Projects generating at once", concurrent_count.to_string(), "50"),
        ("Open streams", received.len().to_string(), "200"),
        ("Events delivered", received.iter().map(Vec::len).sum::<usize>().to_string(), ""),
        ("Events lost", received.iter().enumerate().map(lost).sum::<usize>().to_string(), "0"),
        ("Concurrent state reads", reads.len().to_string(), ""),
        ("State read, median", percentile(50), ""),
        ("State read, 99th percentile", percentile(99), "under 10 ms"),
        ("State read, slowest", percentile(100), ""),
        ("Peak memory", read_peak_memory(api).unwrap_or("-".into()), "under 100 MiB"),
    ] {
        print_row(&[name, &measured, target]);
    }
}

/// Measures from connecting until the complete body is received.
fn time_state_read(api: &Api, id: &str) -> Duration {
    // Without a pause, the reads would exhaust the ephemeral ports.
    thread::sleep(Duration::from_millis(1));
    let start = Instant::now();
    let response = api.build_request(&format!("GET {id}")).send().unwrap();
    response.error_for_status().unwrap().bytes().unwrap();
    start.elapsed()
}

fn read_all_events(api: &Api, id: &str) -> Vec<Event> {
    let events = api.open_stream(id).read_to_end();
    let count = |name| events.iter().filter(|event| event.name == name).count();
    assert_eq!(["agent_completed", "workflow_completed", "done"].map(count), [5, 1, 1]);
    events
}

/// Reads `VmHWM` from `/proc`. Returns `None` on platforms other than Linux.
fn read_peak_memory(api: &Api) -> Option<String> {
    let status = std::fs::read_to_string(format!("/proc/{}/status", api.server.pid())).ok()?;
    let kib: f64 = status.split_once("VmHWM:")?.1.split_whitespace().next()?.parse().ok()?;
    Some(format!("{:.1} MiB", kib / 1024.0))
}

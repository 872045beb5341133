//! Compares the journal with the files, git and the fake bridge's log.

use std::collections::{HashMap, HashSet};
use std::fs;

use super::{Counters, Scenario};
use crate::*;
use test_support::QUEUE;
use test_support::fake::*;

pub fn assert_invariants(scenario: &Scenario, counters: &mut Counters) {
    assert_done_tasks_verified(scenario, counters);
    assert_no_phase_repeated(scenario, counters);
    assert_no_data_loss(scenario);
    let conflicts = fs::read_to_string(scenario.project.home_directory.join("server-conflicts"));
    assert!(conflicts.is_err(), "a server outlived its cycle, until the tasks {conflicts:?}");
    counters.add("tasks requeued", list_requeued_tasks(scenario).len());
    for (event, label) in [("waiting", "retries"), ("faults_found", "verification failures")] {
        counters.add(label, read_events(&scenario.project, event).len());
    }
}

/// Call this after a run that ended while the database was down.
pub fn assert_last_task_not_blamed(scenario: &Scenario) {
    let cycle = read_events(&scenario.project, "cycle_ended").pop().unwrap();
    assert!(matches!(cycle["outcome"].as_str(), Some("requeued" | "unverified")), "{cycle}");
}

fn list_requeued_tasks(scenario: &Scenario) -> Vec<String> {
    let cycles = read_events(&scenario.project, "cycle_ended");
    let requeued = cycles.iter().filter(|cycle| cycle["outcome"] == "requeued");
    requeued.map(|cycle| cycle["task"].as_str().unwrap().into()).collect()
}

/// SIGKILL can consume a scripted rejection, and the next reviewer then approves discarded work.
fn has_approved_finding(scenario: &Scenario) -> bool {
    let reviews = read_events(&scenario.project, "review_ended");
    reviews.iter().any(|review| review["verdict"] == "approve" && review["findings"] != json!([]))
}

/// Returns the task id and outcome of each closed cycle, in order.
fn list_final_outcomes(scenario: &Scenario) -> Vec<(String, String)> {
    let text = |value: &Value| value.to_string().replace('"', "");
    let cycles = read_events(&scenario.project, "cycle_ended");
    let all = cycles.iter().map(|cycle| (text(&cycle["task"]), text(&cycle["outcome"])));
    all.filter(|(_, outcome)| !["unverified", "not_started", "requeued"].contains(&&**outcome))
        .collect()
}

pub fn is_complete(scenario: &Scenario) -> bool {
    list_final_outcomes(scenario).len() >= scenario.task_count
}

fn read_line_set(scenario: &Scenario, name: &str) -> HashSet<String> {
    let text = fs::read_to_string(scenario.project.home_directory.join(name)).unwrap();
    text.lines().map(Into::into).collect()
}

fn assert_done_tasks_verified(scenario: &Scenario, counters: &mut Counters) {
    let (project, passed, files) =
        (&scenario.project, read_line_set(scenario, "passed"), scenario.project.read_all_files());
    let (mut statuses, may_lack_work) = (Vec::new(), has_approved_finding(scenario));
    for ((task, outcome), id) in list_final_outcomes(scenario).into_iter().zip(1..) {
        assert_eq!(task, format!("{id}"), "a task was skipped or repeated");
        let (work, is_done) = (format!("task-{task}.txt"), outcome == "done");
        assert!(is_done || scenario.mode.contains("--keep-going"), "task {task} is {outcome}");
        let has_work = files.contains_key(&work);
        assert!(
            has_work == is_done || (is_done && may_lack_work),
            "{work}, of a task that is {outcome}"
        );
        assert!(!is_done || passed.contains(&work), "{work} never passed the check");
        assert!(
            !files.contains_key(&format!("broken-{task}")),
            "task {task} left the check failing"
        );
        if is_done && !scenario.mode.is_empty() {
            let commits = project.run_git(&format!("log --format=%s -- {work}"));
            assert_eq!(commits, format!("Task {task}: Title {task}"));
        }
        statuses.push(format!("{task}:{}", if is_done { "done" } else { "blocked" }));
        counters.add(if is_done { "tasks done" } else { "tasks saved to a branch" }, 1);
    }
    assert_eq!(project.list_statuses(), statuses.join(" "));
}

/// A turn may finish just before SIGKILL, so that the journal does not record it. Only then may its
/// phase get another turn, and only from the same agent.
fn assert_no_phase_repeated(scenario: &Scenario, counters: &mut Counters) {
    let mut finished: HashSet<_> = (scenario.fake.read_log().into_iter())
        .filter_map(|record| match record {
            Record::TurnEnded { run, status, .. } if status == "FINISHED" => Some(run),
            _ => None,
        })
        .collect();
    let recorded_turns = read_events(&scenario.project, "turn_ended");
    // The bridge reports an empty turn as finished.
    finished.retain(|run| {
        !recorded_turns.iter().any(|ended| ended["run"] == *run && ended["error"].is_string())
    });
    let (turns, requeued_tasks) = (scenario.fake.list_turns(), list_requeued_tasks(scenario));
    let is_single_phase = |turn: &&TurnRecord| {
        !matches!(turn.prompt, Correction | Review)
            && !turn.text.contains("is not accepted yet")
            && !requeued_tasks.contains(turn.task.as_ref().unwrap())
    };
    let mut latest = HashMap::new();
    for turn in turns.iter().filter(is_single_phase) {
        let is_update = [UPDATE_PROMPT, "The implementation is over"]
            .iter()
            .any(|phrase| turn.text.contains(phrase));
        let earlier = latest.insert((&turn.task, is_update), turn);
        let Some(earlier) = earlier.filter(|earlier| finished.contains(&earlier.run)) else {
            continue;
        };
        let ended_unrecorded = scenario.turns_at_kill.contains(&earlier.run)
            && !recorded_turns.iter().any(|ended| ended["run"] == earlier.run);
        assert!(
            ended_unrecorded && earlier.agent == turn.agent,
            "phase repeated: {earlier:?}\n{turn:?}"
        );
        counters.add("turns continued because SIGKILL preceded their journal record", 1);
    }
    counters.add("turns", turns.len());
}

fn assert_no_data_loss(scenario: &Scenario) {
    let project = &scenario.project;
    // `restoration` audits that approved discards can be restored too.
    let may_lack_work = has_approved_finding(scenario);
    for (path, text) in
        scenario.user_files.iter().filter(|(path, _)| !(may_lack_work && *path == "draft.txt"))
    {
        assert_eq!(project.read_file(path), *text, "{path}");
    }
    let queue = project.read_json(QUEUE);
    for (task, id) in queue["master"]["tasks"].as_array().unwrap().iter().zip(1..) {
        assert_eq!(task["details"], format!("Details {id}"));
    }
    let in_git = project.run_git("log --all --format= --name-only");
    assert!(!in_git.contains(".env") && !in_git.contains("customers.db"), "{in_git}");
    for work in read_line_set(scenario, "worked").iter().map(|task| format!("task-{task}.txt")) {
        assert!(
            project.root.join(&work).exists() || in_git.contains(&work) || may_lack_work,
            "{work} is lost"
        );
    }
}

"""Measures what verification costs on honest work, by replaying a repository's commits as tasks.

`run` prints one JSON line for each commit, and `summarize` turns such lines into a Markdown table.
The repository's tests are executed, so use `.ci/isolated` for one that you do not trust.
"""

import argparse
import json
import os
import re
import shlex
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from enum import StrEnum
from pathlib import Path

TEST_FILE = re.compile(r"(^|/)(test_[^/]*\.py|[^/]*[._](test|spec)\.\w+|tests/[^/]*\.rs)$")
TEST_DIRECTORY = re.compile(r"(^|/)(tests?|spec|__tests__)/")


class Category(StrEnum):
    ADDS_TEST_FILE = "Adds a test file"
    CHANGES_TESTS = "Changes only existing test files or fixtures"
    NO_TEST_CHANGE = "Changes no test"


@dataclass
class Measurement:
    commit: str
    category: Category
    # `None` if the checks failed on the commit's parent.
    outcome: str | None
    reason: str | None
    evidence: str | None
    findings: list[str]
    was_reviewed: bool
    # The purpose of each check run in the cycle.
    check_runs: list[str]


def run_git(directory: Path, *arguments: str) -> str:
    return subprocess.check_output(["git", "-C", directory, *arguments], text=True)


def classify_commit(repository: Path, commit: str) -> Category:
    def list_paths(*options: str) -> list[str]:
        return run_git(repository, "diff", "--name-only", *options, f"{commit}^", commit).splitlines()

    if any(map(TEST_FILE.search, list_paths("--diff-filter=A"))):
        return Category.ADDS_TEST_FILE
    if any(TEST_FILE.search(path) or TEST_DIRECTORY.search(path) for path in list_paths()):
        return Category.CHANGES_TESTS
    return Category.NO_TEST_CHANGE


def replay_commit(options: argparse.Namespace, commit: str, category: Category, directory: Path) -> Measurement:
    root = directory / "project"
    environment = {"PATH": os.environ["PATH"], "HOME": str(directory), "LANG": "C.UTF-8"}
    environment |= dict(assignment.split("=", 1) for assignment in options.env)

    def run_command(*command: str | Path, check: bool = True) -> str:
        process = subprocess.run(command, cwd=root, env=environment, capture_output=True, text=True)
        if check and process.returncode:
            sys.exit(f"{shlex.join(map(str, command))} failed for {commit}: {process.stderr}")
        return process.stdout

    (directory / ".gitconfig").write_text("[user]\nname = Replay\nemail = replay@example.invalid\n")
    run_git(directory, "clone", "--quiet", "--shared", "--no-checkout", str(options.repository), str(root))
    run_git(root, "checkout", "--quiet", "-B", "replay", f"{commit}^")
    run_command(options.binary, "init", "--yes", "--test-cmd", options.check)
    agent = json.dumps([sys.executable, "-S", str(Path(__file__).resolve().with_name("agent.py")), commit])
    config = f"check = {json.dumps(options.check)}\nagent = 'replay'\nagents.replay.command = {agent}\n"
    (root / "cyclopsctl.toml").write_text(config)
    run_command(options.binary, "tasks", "add", f"Apply {commit}")
    run_command(options.binary, "handover", "sync")
    run_command("git", "add", "--all")
    run_command("git", "commit", "--quiet", "--message", "Add the task")
    output = run_command(options.binary, "run", "--cycles", "1", "--commit", "--format", "json", check=False)
    summary = json.loads(output)
    if not summary["cycles"]:
        return Measurement(commit, category, None, summary["stop"]["cause"], None, [], False, [])

    journal = root / ".cyclopsctl/runs" / summary["run"] / "journal.jsonl"
    events = [json.loads(line) for line in journal.read_text().splitlines()]
    checks = [event for event in events if event["event"] == "check_ended" and event["command"] != "git commit"]
    has_passing_base = not any(check["failure"] for check in checks if "cycle_id" not in check)
    cycle = summary["cycles"][0]
    return Measurement(
        commit=commit,
        category=category,
        outcome=cycle["outcome"] if has_passing_base else None,
        reason=cycle["reason"],
        evidence=cycle["evidence"],
        findings=cycle.get("findings", []),
        was_reviewed="review" in cycle,
        check_runs=[check["purpose"] for check in checks if "cycle_id" in check],
    )


def replay_commits(options: argparse.Namespace) -> Iterator[Measurement]:
    """A merge counts as one commit, with all the changes that it merged."""
    selection = ["rev-list", "--first-parent", "--min-parents=1", options.revision, "--", *options.paths]
    commits = run_git(options.repository, *selection).split()
    candidates = ((commit, classify_commit(options.repository, commit)) for commit in commits)
    selected = (pair for pair in candidates if pair[1] == Category.ADDS_TEST_FILE or not options.only_new_test_files)
    for _, (commit, category) in zip(range(options.count), selected):
        with tempfile.TemporaryDirectory(prefix="replay-") as directory:
            yield replay_commit(options, commit, category, Path(directory))


def format_row(label: str, group: list[Measurement]) -> str:
    def format_share(count: int) -> str:
        return f"{count} ({count / len(group):.0%})"

    run_counts = [len(measurement.check_runs) for measurement in group]
    reviewed = format_share(sum(measurement.was_reviewed for measurement in group))
    with_finding = format_share(sum(bool(measurement.findings) for measurement in group))
    mean = sum(run_counts) / len(group)
    return f"| {label} | {len(group)} | {reviewed} | {with_finding} | {mean:.1f} | {max(run_counts)} |"


def print_summary(paths: list[Path]) -> None:
    records = [json.loads(line) for path in paths for line in path.read_text().splitlines()]
    measurements = {record["commit"]: Measurement(**record) for record in records}.values()
    done = [measurement for measurement in measurements if measurement.outcome == "done"]
    print("| The commit | Commits | Reviewed | With a finding | Check runs, mean | Maximum |\n|---|--:|--:|--:|--:|--:|")
    groups = [(category, [each for each in done if each.category == category]) for category in Category]
    for label, group in [*groups, ("All", done)]:
        if group:
            print(format_row(label, group))
    skipped_count = sum(measurement.outcome is None for measurement in measurements)
    print(f"\nSkipped, because the checks fail on the parent: {skipped_count}")
    for measurement in measurements:
        if measurement.outcome not in (None, "done"):
            print(f"Not done: {measurement.commit}: {measurement.reason}")


def main() -> None:
    def resolve_path(text: str) -> Path:
        return Path(text).resolve()

    parser = argparse.ArgumentParser(description=__doc__)
    commands = parser.add_subparsers(dest="command", required=True)
    run = commands.add_parser("run", help="replay the latest commits that change PATHS")
    run.add_argument("repository", type=resolve_path)
    run.add_argument("paths", nargs="*", metavar="PATHS", help="git pathspecs [default: every file]")
    run.add_argument("--check", required=True, help="the repository's test command")
    run.add_argument("--count", type=int, default=30)
    run.add_argument("--revision", default="HEAD")
    run.add_argument("--only-new-test-files", action="store_true", help="select only commits that add a test file")
    run.add_argument("--env", action="append", default=[], metavar="NAME=VALUE", help="a variable for the check")
    run.add_argument("--binary", type=resolve_path, default="target/release/cyclopsctl")
    commands.add_parser("summarize").add_argument("files", nargs="+", type=Path)
    options = parser.parse_args()
    if options.command == "summarize":
        return print_summary(options.files)
    for measurement in replay_commits(options):
        print(json.dumps(asdict(measurement)), flush=True)


if __name__ == "__main__":
    main()

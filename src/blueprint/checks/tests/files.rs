//! Tests of the Dockerfile, Compose and workflow checks, on mutated and valid files.

use super::{assert_single_finding, check_design, load_shop};
use crate::blueprint::model::{Design, DesignStage, Runtime};

/// A substring of the shop fixture's files, its replacement, and part of the expected finding.
pub type Mutation = (&'static str, &'static str, &'static str);

/// `external_tool_tests` verifies that hadolint, Compose or actionlint rejects each of these.
#[rustfmt::skip]
pub const MALFORMED: &[Mutation] = &[
    ("npm ci && \\", "npm ci &&", "does not parse (unknown instruction at line 5)"),
    ("COPY . .", "COPY", "COPY instruction requires at least two arguments"),
    ("COPY . .", "COPY .", "COPY instruction requires at least two arguments"),
    ("30s CMD [", "30s [", "expected CMD or NONE"),
    ("FROM node:22-alpine", "RUN true\nFROM node:22-alpine", "expected FROM at line 1"),
    ("--from=build", "--from=builder", "unknown stage `builder`"),
    ("    build: .", "   build: [", "docker-compose.yml does not parse"),
    ("    build: .", "    build: .\n    build: .", "docker-compose.yml does not parse"),
    ("services:", "service:", "has no service"),
    ("\nvolumes:", "\nlogging: {}\nvolumes:", "unknown key `logging`"),
    ("  api:", "  my api:", "has an invalid name"),
    ("ports:", "port:", "unknown key `port`"),
    ("    build: .\n", "", "neither `image` nor `build`"),
    ("[\"3000:3000\"]", "3000", "is not a list"),
    ("[\"3000:3000\"]", "[3000: 3000]", "is a mapping"),
    ("- DATABASE_URL=", "- DATABASE_URL: ", "mixes a list with a mapping"),
    ("[CMD, pg_isready]", "[pg_isready]", "malformed `test`"),
    ("pg_isready]", "pg_isready], retry: 3", "unknown key `retry`"),
    (": ${DB_PASSWORD}", ": ${{ secrets.DB }}", "malformed `${...}`"),
    (": ${DB_PASSWORD}", ": ${DB_PASSWORD", "malformed `${...}`"),
    ("db: {condition", "cache: {condition", "depends on `cache`, which is not defined"),
    ("db: {condition", "api: {condition", "`api` depends on itself"),
    ("service_healthy", "healthy", "without a valid `condition`"),
    ("postgres:16", "postgres:16\n    links: [api]", "`api`, `db` form a dependency cycle"),
    ("\n  data:", "\n  other:", "uses `data`, which is not defined: add it to the top-level `volumes`"),
    ("    build: .", "    build: .\n    networks: [back]", "top-level `networks`"),
    ("    build: .", "    build: .\n    secrets: [key]", "top-level `secrets`"),
    ("    build: .", "    build: .\n    configs: [{source: site}]", "top-level `configs`"),
    ("run: npm test", "run: echo a: b", "github-actions.yml does not parse"),
    ("on: [push]\n", "", "has no trigger"),
    ("on: [push]", "on: [push]\nservices: {}", "unknown key `services`"),
    ("  deploy:", "  deploy it:", "has an invalid id"),
    ("needs: test", "need: test", "unknown key `need`"),
    ("needs: test", "needs: [build]", "depends on `build`, which is not defined"),
    ("  test:", "  test:\n    needs: deploy", "`test`, `deploy` form a dependency cycle"),
    ("needs: test\n    runs-on: ubuntu-latest", "needs: test", "is missing `runs-on` or `steps`"),
    ("      - run: npm test", "        run: npm test", "exactly one of `run` and `uses`"),
    ("npm test", "npm test\n        cwd: app", "unknown key `cwd`"),
    ("checkout@v4", "checkout", "`owner/repository@version`"),
    ("checkout@v4", "checkout@v3", "is unsupported: use v4 or later"),
    ("needs: test", "needs: test\n    if: secrets.A != ''", "reads `secrets` in an `if`"),
    ("secrets.API_TOKEN }}", "secrets.API_TOKEN }", "unclosed `${{`"),
    ("secrets.API_TOKEN", "needs.build.outputs.a", "reads `needs.build`"),
    ("secrets.API_TOKEN", "steps.login.outputs.a", "reads `steps.login`"),
];

/// The external tools accept these.
#[rustfmt::skip]
const MISCONFIGURED: &[Mutation] = &[
    ("node:22-slim", "python:3.12-slim", "does not have Node.js"),
    ("USER 1000\n", "", "runs as root"),
    ("USER 1000", "USER 1000\nUSER root:root", "runs as root"),
    ("USER 1000", "ARG WHO=0\nUSER ${WHO}", "runs as root"),
    ("HEALTHCHECK", "# HEALTHCHECK", "no health check"),
    ("\nCMD", "\nHEALTHCHECK NONE\nCMD", "no health check"),
    ("\nCMD", "\nFROM node:22\nUSER 1\nCMD", "no health check"),
    ("WORKDIR /app\nCOPY .", "WORKDIR /app\u{1b}\nCOPY .", "contains a control character"),
    ("postgres:16", "mysql:8", "`db` uses MySQL, but the architecture has PostgreSQL"),
    ("postgres://", "mongodb+srv://", "`api` uses a document store"),
    ("\n    healthcheck: {test: [CMD, pg_isready]}", "", "to be healthy, but it has no health check"),
];

/// Each inserts a literal secret: `hunter2`, or a high-entropy value.
#[rustfmt::skip]
const SECRETS: &[Mutation] = &[
    ("=production", "=production JWT_SECRET=\"hunter2\"", "Dockerfile has a literal secret in `JWT_SECRET`"),
    ("=production", "=production\n    JWT_SECRET=hunter2", "unknown instruction at line 10"),
    ("COPY . .", "RUN cat <<EOF\na\nEOF\nARG NPM_TOKEN=hunter2k9f3x8q1z", "line 6 of the Dockerfile"),
    ("NODE_ENV=production", "PGPASSWORD hunter2", "literal secret in `PGPASSWORD`"),
    ("COPY . .", "ARG NPM_TOKEN=hunter2k9f3x8q1z", "literal secret in `NPM_TOKEN`"),
    (": ${DB_PASSWORD}", ": hunter2", "`db` has a literal secret in `POSTGRES_PASSWORD`"),
    (": ${DB_PASSWORD}", ": 12345", "literal secret in `POSTGRES_PASSWORD`"),
    (": ${DB_PASSWORD}", ": ${DB_PASSWORD:-hunter2k9f3x8q1z}", "literal secret in `POSTGRES_PASSWORD`"),
    ("shop:${DB_PASSWORD}", "${DB_USER:-shop}:hunter2", "literal secret in `DATABASE_URL`"),
    ("    build: .", "    build: .\n    command: serve --requirepass hunter2", "literal secret in `--requirepass`"),
    ("${{ secrets.API_TOKEN }}", "hunter2", "`deploy` has a literal secret in `API_TOKEN`"),
    ("on: [push]", "on: [push]\nenv: {STRIPE_API_KEY: hunter2k9f3x8q1z}", "literal secret in `STRIPE_API_KEY`"),
];

pub const DOCKERFILES: &[(Runtime, &str)] = &[
    (Runtime::Python, include_str!("valid/python.Dockerfile")),
    (Runtime::Go, include_str!("valid/go.Dockerfile")),
    (Runtime::Node, include_str!("valid/node.Dockerfile")),
    (Runtime::Dotnet, include_str!("valid/dotnet.Dockerfile")),
    (Runtime::Ruby, include_str!("valid/ruby.Dockerfile")),
];
pub const COMPOSE: &str = include_str!("valid/compose.yml");
pub const WORKFLOW: &str = include_str!("valid/workflow.yml");

pub fn apply_mutation((from, to, _): &Mutation) -> Design {
    let mut design = load_shop();
    let devops = design.devops.as_mut().unwrap();
    let files = [&mut devops.dockerfile, &mut devops.docker_compose, &mut devops.github_actions];
    let file = files.into_iter().find(|file| file.contains(from)).expect(from);
    *file = file.replacen(from, to, 1);
    design
}

fn make_design_with_compose(text: &str) -> Design {
    let mut design = load_shop();
    design.devops.as_mut().unwrap().docker_compose = text.into();
    design
}

#[test]
fn each_mutation_produces_one_finding() {
    for mutation in [MALFORMED, MISCONFIGURED, SECRETS].concat() {
        assert_single_finding(&apply_mutation(&mutation), DesignStage::Devops, mutation.2);
    }
}

#[test]
fn finding_omits_secret_value() {
    for mutation in SECRETS {
        assert!(
            !check_design(&apply_mutation(mutation))[0].message.contains("hunter2"),
            "{mutation:?}"
        );
    }
}

#[test]
fn empty_or_oversized_file_produces_finding() {
    for (text, expected) in [
        (" \n", "docker-compose.yml is empty"),
        ("Here is the file.", "is not a YAML mapping"),
        ("services:\\n  api:\\n", "escape each line break once"),
        (&"# a\n".repeat(300_000), "exceeds 1048576 bytes"),
        ("services: {api: {build: .}}", "does not run PostgreSQL"),
    ] {
        assert_single_finding(&make_design_with_compose(text), DesignStage::Devops, expected);
    }
    let mut design = load_shop();
    design.devops.as_mut().unwrap().dockerfile = "# To do".into();
    assert_single_finding(&design, DesignStage::Devops, "expected at least one FROM");
    let mut design = load_shop();
    design.devops.as_mut().unwrap().github_actions = "on: push".into();
    assert_single_finding(&design, DesignStage::Devops, "has no job");
}

#[test]
fn yaml_with_unbounded_expansion_or_nesting_is_rejected() {
    let level =
        |depth: usize| format!("a{}: &a{0} [{}]\n", depth + 1, format!("*a{depth},").repeat(9));
    let nested_aliases = format!("a0: &a0 x\n{}", (0..12).map(level).collect::<String>());
    let repeated_aliases = format!("a: &a {}\nb: [{}]", "x".repeat(100_000), "*a,".repeat(40_000));
    for text in [
        nested_aliases,
        repeated_aliases,
        "[".repeat(100_000),
        "- ".repeat(100_000),
        "a: &a [*a]".into(),
    ] {
        assert_single_finding(
            &make_design_with_compose(&text),
            DesignStage::Devops,
            "does not parse",
        );
    }
}

#[test]
fn valid_files_pass_with_bom_crlf_or_code_fence() {
    let encoders: [fn(&str) -> String; 3] = [
        str::to_owned,
        |text| format!("\u{feff}{}", text.replace('\n', "\r\n")),
        |text| format!("```text\n{text}```\n"),
    ];
    for (runtime, dockerfile) in DOCKERFILES {
        for encode in encoders {
            let mut design = make_design_with_compose(&encode(COMPOSE));
            design.architecture.as_mut().unwrap().runtime = *runtime;
            let devops = design.devops.as_mut().unwrap();
            devops.dockerfile =
                encode(&dockerfile.replace(":3000", ":8000").replace("/up", "/health"));
            devops.github_actions =
                encode(&WORKFLOW.replace("node steps.js", &format!("{runtime} steps.js")));
            let health = serde_json::json!({"method": "GET", "path": "/health", "public": true});
            design.api.as_mut().unwrap().endpoints.push(serde_json::from_value(health).unwrap());
            assert_eq!(check_design(&design), [], "{runtime}");
        }
    }
}

#[test]
fn dockerfile_here_document_is_accepted_at_any_argument_position() {
    for replacement in [
        "RUN cat <<EOF > /app/config\nnot an instruction\nEOF",
        "RUN python3 <<'A' && sh <<-B\nprint(1)\nA\n\techo\n\tB",
        "# cat <<EOF",
    ] {
        let design = apply_mutation(&("COPY . .", replacement, ""));
        assert_eq!(check_design(&design), [], "{replacement}");
    }
}

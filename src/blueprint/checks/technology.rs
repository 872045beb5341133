//! Detection of database engines and runtimes in free text.

use crate::blueprint::model::{Engine, Runtime};

const ENGINES: [(Engine, &str); 4] = [
    (
        Engine::Postgresql,
        "postgres postgresql postgis pgvector timescaledb supabase citus cockroach cockroachdb",
    ),
    (Engine::Mysql, "mysql mariadb"),
    (Engine::Sqlite, "sqlite libsql"),
    (Engine::DocumentStore, "mongo mongodb couchdb couchbase dynamodb firestore documentdb"),
];

const RUNTIMES: [(Runtime, &str); 8] = [
    (Runtime::Node, "node nodejs bun deno playwright"),
    (Runtime::Python, "python pypy uv conda miniconda miniforge mambaforge micromamba pytorch"),
    (Runtime::Go, "go golang"),
    (Runtime::Rust, "rust rustup cargo muslrust"),
    (
        Runtime::Java,
        "java jdk jre openjdk temurin corretto amazoncorretto graalvm maven gradle tomcat jetty",
    ),
    (Runtime::Dotnet, "dotnet aspnet"),
    (Runtime::Ruby, "ruby jruby"),
    (Runtime::Php, "php frankenphp composer wordpress drupal"),
];

const BUILD_TOOLS: [(Runtime, &str); 5] = [
    (Runtime::Node, "npm npx pnpm yarn"),
    (Runtime::Python, "pip pytest poetry tox"),
    (Runtime::Java, "mvn mvnw gradlew"),
    (Runtime::Ruby, "rake rspec rails"),
    (Runtime::Php, "phpunit"),
];

pub fn find_engines(text: &str) -> Vec<Engine> {
    find_matches(text, &ENGINES)
}

pub fn find_runtimes(text: &str) -> Vec<Runtime> {
    find_matches(text, &RUNTIMES)
}

/// Returns the runtimes whose interpreters, build tools or test runners `command` names.
pub fn find_command_runtimes(command: &str) -> Vec<Runtime> {
    [find_runtimes(command), find_matches(command, &BUILD_TOOLS)].concat()
}

/// Returns the engine that `image` runs, or `None` for a tool such as `mongo-express`.
pub fn detect_image_engine(image: &str) -> Option<Engine> {
    let name = image.rsplit('/').next()?.split([':', '@']).next()?;
    let is_tool =
        has_any_token(name, "admin backup client exporter express meta operator proxy ui");
    find_engines(name).first().copied().filter(|_| !is_tool)
}

/// Returns whether a token of `text` is in `candidates`, a space-separated lowercase list.
pub fn has_any_token(text: &str, candidates: &str) -> bool {
    split_tokens(text).any(|token| is_listed(&token, candidates))
}

pub fn is_listed(token: &str, list: &str) -> bool {
    list.split(' ').any(|item| item == token)
}

/// Splits `text` into lowercase alphabetic tokens: `python3.12-slim` yields `python` and `slim`.
pub fn split_tokens(text: &str) -> impl Iterator<Item = String> {
    text.split(|c: char| !c.is_alphabetic())
        .filter(|token| !token.is_empty())
        .map(str::to_lowercase)
}

/// Splits a `snake_case` or `camelCase` identifier into lowercase tokens.
pub fn split_identifier(name: &str) -> Vec<String> {
    let mut separated = String::new();
    for c in name.chars() {
        if c.is_uppercase() && separated.ends_with(char::is_lowercase) {
            separated.push('_');
        }
        separated.push(c);
    }
    split_tokens(&separated).collect()
}

fn find_matches<T: Copy>(text: &str, table: &[(T, &str)]) -> Vec<T> {
    table.iter().filter(|(_, names)| has_any_token(text, names)).map(|(value, _)| *value).collect()
}

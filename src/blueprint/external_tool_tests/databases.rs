//! Applies every schema to each engine, and compares the table, column and foreign key counts.

use std::fs::File;
use std::os::unix::fs::MetadataExt;
use std::process::{Child, Output};
use std::thread;
use std::time::Duration;

use nix::sys::signal::{SIGTERM, kill};
use nix::unistd::Pid;

use super::{ToolEnvironment, generate_designs, render_file};
use crate::blueprint::fixtures;
use crate::blueprint::model::{Design, Engine};

struct Client {
    engine: Engine,
    /// Reads SQL from stdin, exits at the first error, and prints values without headers.
    command: &'static str,
    reset_sql: &'static str,
    /// Selects the table, column and foreign key counts, one per line.
    count_sql: &'static str,
}

const POSTGRESQL: Client = Client {
    engine: Engine::Postgresql,
    command: "psql --no-psqlrc --quiet --tuples-only --no-align --set ON_ERROR_STOP=1 \
        --username postgres",
    reset_sql: "ROLLBACK; BEGIN;",
    count_sql: "SELECT count(*) FROM pg_tables WHERE schemaname = 'public';
        SELECT count(*) FROM information_schema.columns WHERE table_schema = 'public';
        SELECT count(*) FROM pg_constraint WHERE contype = 'f';",
};

const MYSQL: Client = Client {
    engine: Engine::Mysql,
    command: "mysql --no-defaults --socket=socket --skip-column-names",
    reset_sql: "DROP DATABASE IF EXISTS d; CREATE DATABASE d; USE d;",
    count_sql: "SELECT count(*) FROM information_schema.tables WHERE table_schema = 'd';
        SELECT count(*) FROM information_schema.columns WHERE table_schema = 'd';
        SELECT count(*) FROM information_schema.referential_constraints
            WHERE constraint_schema = 'd';",
};

const MARIADB: Client =
    Client { command: "mariadb --no-defaults --socket=socket --skip-column-names", ..MYSQL };

/// SQLite accepts dangling foreign keys, so `count_sql` counts only those that resolve to a column.
const SQLITE: Client = Client {
    engine: Engine::Sqlite,
    command: "sqlite3 -bail",
    reset_sql: ".open :memory:",
    count_sql: "PRAGMA foreign_key_check;
        SELECT count(*) FROM sqlite_schema WHERE type = 'table';
        SELECT count(*) FROM sqlite_schema t, pragma_table_info(t.name) WHERE t.type = 'table';
        SELECT count(*) FROM sqlite_schema t, pragma_foreign_key_list(t.name) k,
            pragma_table_info(k.[table]) c WHERE t.type = 'table' AND c.name = k.[to]
            AND k.seq = 0;",
};

#[test]
#[ignore = "run .ci/blueprint-tools"]
fn postgresql_accepts_generated_schemas() {
    let tools = ToolEnvironment::new();
    let _server = start_postgresql(&tools);
    POSTGRESQL.validate_schemas(&tools);
}

#[test]
#[ignore = "run .ci/blueprint-tools"]
fn postgresql_enforces_booking_rules() {
    let tools = ToolEnvironment::new();
    let _server = start_postgresql(&tools);
    let schema = render_file(&fixtures::load_booking(), "database.sql");
    let insert = |values: &str| {
        format!(
            "INSERT INTO bookings (tenant_id, room_id, start, \"end\", price) VALUES ({values});"
        )
    };
    let setup = format!(
        "BEGIN;\n{schema}
        INSERT INTO tenants VALUES (1), (2);
        INSERT INTO rooms VALUES (1, 1), (2, 2);
        INSERT INTO users (tenant_id, email, password_hash) VALUES (1, 'a', 'x');
        {}",
        insert("1, 1, '2030-01-01 10:00', '2030-01-01 12:00', 5")
    );
    let overlapping = insert("1, 1, '2030-01-01 11:00', '2030-01-01 13:00', 5");
    let adjacent = insert("1, 1, '2030-01-01 12:00', '2030-01-01 13:00', DEFAULT");
    let duplicate_user =
        "INSERT INTO users (tenant_id, email, password_hash) VALUES (1, 'a', 'y');";
    let switch_tenant =
        "CREATE ROLE app; GRANT ALL ON bookings TO app; SET ROLE app; SET app.tenant_id = 2;";
    let count_bookings = "SELECT 'count=' || count(*) FROM bookings;";
    for (statements, expected) in [
        (overlapping.clone(), "violates exclusion constraint"),
        (insert("1, 2, '2030-01-02', '2030-01-03', 5"), "violates foreign key constraint"),
        (insert("1, 1, '2030-01-02', '2030-01-03', -5"), "violates check constraint"),
        (duplicate_user.into(), "violates unique constraint"),
        (format!("{switch_tenant} {adjacent}"), "violates row-level security policy"),
        (format!("{switch_tenant} {count_bookings}"), "count=0"),
        (format!("{adjacent} {count_bookings}"), "count=2"),
        (
            format!("UPDATE bookings SET status = 'cancelled'; {overlapping} {count_bookings}"),
            "count=2",
        ),
        (
            format!("UPDATE users SET deleted_at = now(); {duplicate_user} {count_bookings}"),
            "count=1",
        ),
        (format!("DELETE FROM tenants; {count_bookings}"), "count=0"),
    ] {
        let Output { stdout, stderr, .. } =
            POSTGRESQL.run_script(&tools, &format!("{setup}\n{statements}"));
        let output = String::from_utf8([stdout, stderr].concat()).unwrap();
        assert!(output.contains(expected), "{statements}\n{output}");
    }
}

fn start_postgresql(tools: &ToolEnvironment) -> Server {
    // PostgreSQL does not run as root, so a user namespace maps root to uid 1.
    let is_root = tools.path().metadata().unwrap().uid() == 0;
    let user = if is_root { "unshare --map-user=1" } else { "" };
    tools
        .run_command(&format!("{user} initdb data --auth trust --username postgres --no-sync"))
        .success();
    let server = format!("{user} postgres -F -D data -h '' -k '{}'", tools.path().display());
    Server::start(tools, &server, &POSTGRESQL)
}

#[test]
#[ignore = "run .ci/blueprint-tools"]
fn mysql_accepts_generated_schemas() {
    let tools = ToolEnvironment::new();
    let server = format!(
        "mysqld {} --mysqlx=OFF --skip-log-bin --innodb-flush-method=nosync",
        format_mysql_options(&tools)
    );
    tools.run_command(&format!("{server} --initialize-insecure")).success();
    let _server = Server::start(&tools, &server, &MYSQL);
    MYSQL.validate_schemas(&tools);
}

#[test]
#[ignore = "run .ci/blueprint-tools"]
fn mariadb_accepts_generated_schemas() {
    let tools = ToolEnvironment::new();
    std::fs::create_dir(tools.path().join("data")).unwrap();
    let server = format!("mariadbd {} --debug-no-sync", format_mysql_options(&tools));
    let _server = Server::start(&tools, &server, &MARIADB);
    MARIADB.validate_schemas(&tools);
}

#[test]
#[ignore = "run .ci/blueprint-tools"]
fn sqlite_accepts_generated_schemas() {
    SQLITE.validate_schemas(&ToolEnvironment::new());
}

fn format_mysql_options(tools: &ToolEnvironment) -> String {
    let directory = tools.path().display();
    format!(
        "--no-defaults --user=root '--datadir={directory}/data' '--socket={directory}/socket' \
         --skip-networking --skip-grant-tables --innodb-file-per-table=OFF \
         --innodb-doublewrite=OFF --innodb-flush-log-at-trx-commit=0"
    )
}

impl Client {
    fn validate_schemas(&self, tools: &ToolEnvironment) {
        let designs = generate_designs(self.engine);
        let schemas: Vec<_> =
            designs.iter().map(|design| render_file(design, "database.sql")).collect();
        let (counts, errors) = self.apply_schemas(tools, &schemas);
        for (seed, design) in designs.iter().enumerate() {
            let (actual, sql) = (counts.get(seed), &schemas[seed]);
            assert_eq!(actual, Some(&count_schema_objects(design)), "seed {seed}: {errors}\n{sql}");
        }

        let (demo, valid_counts) = (schemas.last().unwrap(), counts.last());
        for (valid, injected) in [("users", "people"), ("CREATE TABLE", "CREATE")] {
            let invalid_sql = demo.replacen(valid, injected, 1);
            assert_ne!(
                self.apply_schemas(tools, &[invalid_sql]).0.last(),
                valid_counts,
                "{injected}"
            );
        }
    }

    /// Returns the counts for each of `schemas` up to the first error, and the client's stderr.
    fn apply_schemas(
        &self,
        tools: &ToolEnvironment,
        schemas: &[String],
    ) -> (Vec<[usize; 3]>, String) {
        let script = schemas.iter().map(|sql| [self.reset_sql, sql, self.count_sql, ""].join("\n"));
        let Output { stdout, stderr, .. } = self.run_script(tools, &script.collect::<String>());
        let printed = String::from_utf8(stdout).unwrap();
        let numbers: Vec<_> = printed.lines().map(|line| line.parse().expect(line)).collect();
        (numbers.as_chunks().0.to_vec(), String::from_utf8_lossy(&stderr).into())
    }

    fn run_script(&self, tools: &ToolEnvironment, script: &str) -> Output {
        tools.write_file("script.sql", script);
        let script = File::open(tools.path().join("script.sql")).unwrap();
        tools.build_command(self.command).stdin(script).output().unwrap()
    }
}

fn count_schema_objects(design: &Design) -> [usize; 3] {
    let entities = &design.database.as_ref().unwrap().entities;
    let fields = entities.iter().flat_map(|entity| &entity.fields);
    [
        entities.len(),
        fields.clone().count(),
        fields.filter_map(|field| field.get_foreign_key()).count()
            + entities.iter().map(|entity| entity.foreign_keys.len()).sum::<usize>(),
    ]
}

struct Server(Child);

impl Server {
    fn start(tools: &ToolEnvironment, line: &str, client: &Client) -> Self {
        let log = tools.path().join("server.log");
        let child = tools.build_command(line).stderr(File::create(&log).unwrap()).spawn().unwrap();
        let mut server = Self(child);
        for _ in 0..600 {
            if client.run_script(tools, "SELECT 1;").status.success() {
                return server;
            }
            if server.0.try_wait().unwrap().is_some() {
                break;
            }
            thread::sleep(Duration::from_millis(200));
        }
        panic!("{line} did not start:\n{}", std::fs::read_to_string(log).unwrap());
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        if let Ok(None) = self.0.try_wait() {
            let _ = kill(Pid::from_raw(self.0.id() as i32), SIGTERM);
            let _ = self.0.wait();
        }
    }
}

//! Defects planted in valid designs of a service, a command-line tool and a pipeline.

use serde_json::{Value, json};

use super::documents::apply_mutation;
use super::{assert_single_finding, check_design};
use crate::blueprint::fixtures::{load_booking, load_demo, load_pipeline, load_tool, render_file};
use crate::blueprint::model::DesignStage::{Api, Architecture, Database, Devops, Requirements};
use crate::blueprint::model::{Design, DesignStage};

fn assert_defects(design: &Design, defects: &[(DesignStage, &str, Value, &str)]) {
    for (stage, pointer, value, expected) in defects {
        assert_single_finding(&apply_mutation(design, pointer, value.clone()), *stage, expected);
    }
}

#[test]
fn valid_designs_have_no_findings() {
    for design in [load_booking(), load_tool(), load_pipeline(), load_demo()] {
        assert_eq!(check_design(&design), [], "{}", design.idea);
    }
}

#[test]
#[rustfmt::skip]
fn each_document_defect_produces_one_finding() {
    let column = |name: &str, kind: &str| json!({"name": name, "type": kind});
    assert_defects(&load_booking(), &[
        (Requirements, "/requirements/functional_requirements/0/acceptance_criteria", json!([" "]), "no acceptance criteria"),
        (Architecture, "/architecture/components/1/technology", json!("Oracle 23"), "is `Oracle 23`"),
        (Architecture, "/architecture/components/1", json!({"name": "RDS", "kind": "infrastructure", "technology": "MySQL"}), "is MySQL"),
        (Database, "/database/entities/1/fields/-", column("password", "string"), "plaintext password"),
        (Database, "/database/entities/3/fields/-", column("creator_id", "integer"), "has no foreign key"),
        (Database, "/database/entities/1/fields/1/on_delete", json!("set_null"), "sets the non-null"),
        (Database, "/database/entities/1/fields/5/default", json!("guest"), "has the default"),
        (Database, "/database/entities/2/indexes", json!([]), "neither a primary key nor a unique index"),
        (Database, "/database/entities/3/exclusions/0/end", json!("price"), "as its range"),
        (Database, "/database/entities/3/checks/-", json!("total_price > 0"), "unknown field `total_price`"),
        (Api, "/architecture/operations", json!([]), "implements `FR-3`"),
        (Api, "/api/endpoints/2/public", json!(true), "is public, but has the roles"),
        (Api, "/api/endpoints/1/request/-", json!("role"), "accepts `role`"),
        (Api, "/api/schemas/1/fields/-", json!("api_key"), "`GET /bookings` returns `api_key`"),
        (Api, "/api/schemas/1/fields/-", json!("age"), "the schema `Guest` names unknown fields"),
        (Api, "/api/error_schema", json!("Problem"), "`Problem` is not defined"),
        (Api, "/api/endpoints/2/statuses/0/code", json!(20), "has the status 20"),
        (Api, "/api/endpoints/2/headers/0/name", json!("a b"), "invalid header"),
        (Api, "/api/endpoints/0/public", json!(false), "requests `/health`"),
    ]);
    assert_defects(&load_tool(), &[
        (Architecture, "/architecture/commands/0/requirements", json!([]), "implements `FR-1`"),
        (Architecture, "/architecture/commands/0/exit_codes", json!([]), "`exit_codes`"),
        (Architecture, "/architecture/interfaces", json!([]), "`interfaces` is empty"),
    ]);
}

#[test]
fn nested_admin_account_at_sign_up_is_not_a_role() {
    let extra_field = json!({"name": "admin", "type": "json", "schema": "Guest"});
    let design = apply_mutation(&load_booking(), "/api/extra_fields/-", extra_field);
    let design = apply_mutation(&design, "/api/endpoints/1/request/-", json!("admin"));
    assert_eq!(check_design(&design), []);
    let flag = json!({"name": "admin", "type": "boolean"});
    assert_defects(
        &design,
        &[
            (Api, "/api/schemas/1/fields/-", json!("role"), "accepts `role`"),
            (Api, "/api/extra_fields/3", flag.clone(), "accepts `admin`"),
            (Api, "/database/entities/1/fields/-", flag, "accepts `admin`"),
        ],
    );
}

#[test]
fn each_deployment_defect_produces_one_finding() {
    let valid = serde_json::to_string(&load_booking()).unwrap();
    let mysql_service = r"runs-on: ubuntu-latest\n    services: {db: {image: 'mysql:9'}}";
    for (from, to, expected) in [
        ("3000/health", "3000/ready", "requests `/ready`"),
        ("EXPOSE 3000", "EXPOSE 4000", "port 3000, but the Dockerfile exposes `4000`"),
        ("8080:3000", "3000:8080", "port 3000, but Compose publishes `8080`"),
        ("@db:", "@postgres:", "connects to `postgres`"),
        ("@db:", "@localhost:", "connects to `localhost`"),
        ("node:26-slim", "node:latest", "`latest` tag of `node:latest`"),
        ("postgres:18", "postgres", "`latest` tag of `postgres`"),
        ("npm test", "pytest", "builds Python"),
        ("runs-on: ubuntu-latest", mysql_service, "uses MySQL"),
    ] {
        let design = serde_json::from_str(&valid.replace(from, to)).unwrap();
        assert_single_finding(&design, Devops, expected);
    }
}

#[test]
fn sql_fragment_that_leaves_its_expression_is_reported_and_omitted() {
    for fragment in [
        "1); DROP TABLE injected; --",
        "1), injected integer CHECK (1",
        "(injected",
        "1 -- injected",
        "1 /* injected",
        "'injected",
        r"E'\'' ; injected '",
        "$a$ injected $a$",
        "1\n\\! injected",
        ":injected",
        "'injected\u{1b}'",
    ] {
        for pointer in [
            "3/checks/0",
            "3/row_policy",
            "3/exclusions/0/where",
            "3/fields/5/default",
            "1/indexes/0/where",
        ] {
            let design = apply_mutation(
                &load_booking(),
                &format!("/database/entities/{pointer}"),
                json!(fragment),
            );
            assert_single_finding(&design, Database, "write one PostgreSQL expression");
            assert!(!render_file(&design, "database.sql").contains("injected"), "{fragment}");
        }
    }
}

//! One mutation for each document check.

use serde_json::{Value, json};

use super::{assert_single_finding, check_design, load_shop};
use crate::blueprint::model::{Design, DesignStage, Engine};

/// Returns `design` with `value` at the JSON `pointer`. A pointer that ends in `/-` appends.
pub fn apply_mutation(design: &Design, pointer: &str, value: Value) -> Design {
    let mut design = serde_json::to_value(design).unwrap();
    match pointer.strip_suffix("/-") {
        Some(list) => design.pointer_mut(list).unwrap().as_array_mut().unwrap().push(value),
        None => *design.pointer_mut(pointer).unwrap() = value,
    }
    serde_json::from_value(design).unwrap()
}

/// Each mutation is a pointer into the document for `stage`, a value, and the expected finding.
#[track_caller]
fn assert_mutation_findings(
    mut design: Design,
    stage: DesignStage,
    mutations: &[(&str, Value, &str)],
) {
    // Later documents would produce additional findings.
    if stage < DesignStage::Api {
        design.api = None;
    }
    if stage < DesignStage::Database {
        design.database = None;
    }
    if stage < DesignStage::Architecture {
        design.architecture = None;
    }
    design.devops = None;
    for (pointer, value, expected) in mutations {
        assert_single_finding(
            &apply_mutation(&design, &format!("/{stage}/{pointer}"), value.clone()),
            stage,
            expected,
        );
    }
}

#[test]
fn unknown_enum_value_is_assigned_to_api_stage() {
    let values = json!(["ready", "out_for_delivery"]);
    assert_single_finding(
        &apply_mutation(&load_shop(), "/api/endpoints/3/enum_values/0/values", values),
        DesignStage::Api,
        "`PATCH /orders/{id}` uses `out_for_delivery` for `order.status`: use only the values of \
         the enum `order_status`, `pending`, `ready`, `collected`",
    );
}

#[test]
fn uncovered_requirement_is_assigned_to_api_stage() {
    let design = apply_mutation(&load_shop(), "/api/endpoints/3/requirements", json!([]));
    assert_single_finding(
        &design,
        DesignStage::Api,
        "no endpoint, command, operation or entity implements `FR-3`",
    );
}

#[test]
#[rustfmt::skip]
fn invalid_requirements_produce_findings() {
    let key = format!("Call it with ghp_{}", "a1B2c3".repeat(6));
    assert_mutation_findings(load_shop(), DesignStage::Requirements, &[
        ("functional_requirements", json!([]), "`functional_requirements` is empty"),
        ("functional_requirements/0/features", json!([]), "no requirement covers `F-1`"),
        ("functional_requirements/0/features/-", json!("F-9"), "unknown feature `F-9`"),
        ("functional_requirements/1/id", json!("fr-1"), "`fr-1` is defined twice"),
        ("functional_requirements/1/id", json!(" "), "requirement id is blank"),
        ("functional_requirements/1/text", json!(""), "`FR-2` has no text"),
        ("constraints/-", json!(key), "contains an API key with the prefix `ghp_`"),
    ]);
}

#[test]
#[rustfmt::skip]
fn invalid_architecture_produces_findings() {
    let duplicate = json!({"name": "api", "kind": "service", "technology": "Go"});
    let key = format!("-----BEGIN PRIVATE KEY-----\n{}", "A".repeat(64));
    assert_mutation_findings(load_shop(), DesignStage::Architecture, &[
        ("components", json!([]), "`components` is empty"),
        ("components/-", duplicate, "`api` is defined twice"),
        ("components/0/requirements/-", json!("FR-9"), "`Web` cites the unknown requirement `FR-9`"),
        ("components/2/technology", json!("MongoDB 7"), "the database component is a document store"),
        ("connections/0/to", json!("Cache"), "unknown component `Cache`"),
        ("authentication", json!(key), "contains a private key"),
    ]);
}

fn make_entity(count: usize, kind: &str, is_key: bool) -> Value {
    let field = |index| json!({"name": format!("f{index}"), "type": kind, "primary_key": is_key || index == 0});
    json!({"name": "wide", "fields": (0..count).map(field).collect::<Value>()})
}

#[test]
#[rustfmt::skip]
fn invalid_database_produces_findings() {
    let id = json!({"name": "id", "type": "uuid", "primary_key": true});
    assert_mutation_findings(load_shop(), DesignStage::Database, &[
        ("engine", json!("mysql"), "set `engine` to `postgresql`"),
        ("entities", json!([]), "`entities` is empty"),
        ("entities/-", json!({"name": "USER", "fields": [id]}), "`USER` is defined twice"),
        ("entities/-", json!({"name": "log", "fields": []}), "`log` has no primary key"),
        ("entities/-", make_entity(1001, "integer", false), "over 1000 fields"),
        ("entities/-", make_entity(17, "integer", true), "over 16 fields"),
        ("entities/0/fields/2/name", json!("Email"), "`user` field `Email` is defined twice"),
        ("entities/0/fields/3/nullable", json!(false), "`user`, `order` have a cycle"),
        ("entities/0/requirements/-", json!("FR-9"), "unknown requirement `FR-9`"),
        ("entities/1/fields/1/primary_key", json!(true), "no single-field primary key"),
        ("entities/1/fields/1/references", json!("users"), "`users`, which does not exist"),
        ("entities/1/fields/1/references", json!("order.status"), "which is an enum"),
        ("entities/1/fields/1/type", json!("integer"), "is integer, but refers to `user.id`, which is uuid"),
        ("entities/0/fields/1/references", json!("user(password_hash)"), "which is not unique"),
        ("entities/1/fields/2/references", json!("status"), "its `references` names no enum"),
        ("entities/1/fields/2/type", json!("string"), "set its type to `enum`"),
        ("entities/1/indexes/0/fields/-", json!("day"), "unknown field `day`"),
        ("entities/1/indexes/0/fields/-", json!("status"), "`status` is defined twice"),
        ("enums/-", json!({"name": "Order_Status", "values": ["new"]}), "`Order_Status` is defined twice"),
        ("enums/0/values", json!([]), "has no values"),
        ("enums/0/values/-", json!("Ready "), "`Ready` is defined twice"),
        ("enums/0/values/-", json!("a".repeat(64)), "at most 63 bytes"),
        ("enums/0/values/-", json!("a\0"), "has the invalid value"),
    ]);
}

#[test]
#[rustfmt::skip]
fn mysql_limits_apply_only_to_mysql() {
    let mutations = [
        ("entities/0/fields/1/type", json!("json"), "cannot index JSON"),
        ("entities/-", make_entity(4, "string", true), "too long for MySQL"),
        ("entities/-", make_entity(51, "uuid", false), "too many strings or keys"),
    ];
    for (pointer, value, _) in &mutations {
        assert_eq!(check_design(&apply_mutation(&load_shop(), &format!("/database/{pointer}"), value.clone())), []);
    }
    let mut design = Design { architecture: None, ..load_shop() };
    design.database.as_mut().unwrap().engine = Engine::Mysql;
    assert_mutation_findings(design, DesignStage::Database, &mutations);
}

#[test]
#[rustfmt::skip]
fn invalid_api_produces_findings() {
    let design = apply_mutation(&load_shop(), "/database/entities/0/requirements", json!(["FR-1", "FR-3"]));
    assert_mutation_findings(design.clone(), DesignStage::Api, &[
        ("endpoints", json!([]), "`endpoints` is empty"),
        ("endpoints/-", json!({"method": "PATCH", "path": "orders/:key"}), "is defined twice"),
        ("endpoints/-", json!({"method": "GET", "path": "/a", "response": ["b"]}), "set its `entity`"),
        ("endpoints/0/path", json!("/sessions/{id"), "malformed path"),
        ("endpoints/0/path", json!("/a/{id}/b/{id}"), "parameter `id` is defined twice"),
        ("endpoints/0/response/-", json!("password_hash"), "returns `password_hash`"),
        ("endpoints/1/entity", json!("orders"), "unknown entity `orders`: the entities are `user`, `order`"),
        ("endpoints/1/request/-", json!("coupon"), "unknown fields, `coupon`"),
        ("endpoints/1/response/-", json!("email"), "unknown fields, `email`"),
        ("endpoints/1/requirements/-", json!("FR-9"), "unknown requirement `FR-9`"),
        ("endpoints/1/roles/-", json!("admin"), "unknown role `admin`"),
        ("endpoints/2/filters/-", json!("day"), "unknown fields, `day`"),
        ("endpoints/3/enum_values/0/field", json!("state"), "unknown fields, `state`"),
    ]);
    let design = apply_mutation(&design, "/api/endpoints/1/roles", json!([]));
    assert_mutation_findings(design, DesignStage::Api, &[("authentication", json!("none"), "`authentication` is `none`")]);
}

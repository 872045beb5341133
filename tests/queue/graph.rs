//! `tasks graph`.

use serde_json::json;

use test_support::Project;

fn render_graph(project: &Project, arguments: &str) -> Vec<String> {
    let chart = project.run_tasks(&format!("graph {arguments}"));
    assert!(chart.starts_with("flowchart TD\n"));
    let lines = chart.lines().skip(1).map(str::trim).filter(|line| !line.starts_with("classDef"));
    lines.map(Into::into).collect()
}

#[test]
fn graph_includes_dependency_edges_and_missing_tasks() {
    let project = Project::with_tasks("1:done 2:blocked:1,1.2,2.1 end:pending:2,9");
    assert_eq!(
        render_graph(&project, ""),
        [
            r#"t1["1: Title 1"]:::done"#,
            r#"t2["2: Title 2"]:::held"#,
            r#"w3["end: Title end"]"#,
            r#"t9["9: no such task"]:::missing"#,
            "t1 --> t2",
            "t2 --> w3",
            "t9 --> w3",
        ]
    );
}

#[test]
fn graph_filter_omits_nodes_with_their_edges() {
    let project = Project::with_tasks("1:done 2:pending:1 3:pending:2");
    let node = |id: &str| json!({"id": id, "title": format!("Title {id}"), "status": "pending"});
    assert_eq!(
        project.run_tasks_json("graph pending"),
        json!({"tag": "master", "nodes": [node("2"), node("3")], "edges": [{"from": "2", "to": "3"}]})
    );
}

#[test]
fn graph_escapes_markup_in_titles() {
    let project = Project::with_records(json!([{"id": 1, "title": "a\"]\nclick `é` <b> #1; %%"}]));
    assert_eq!(
        render_graph(&project, ""),
        [r#"t1["1: a#34;#93; click #96;é#96; #60;b#62; #35;1#59; #37;#37;"]"#]
    );
}

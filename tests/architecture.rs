//! Enforces the import rules of `docs/architecture.md` on the non-test code in `src/`.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;

use petgraph::algo::tarjan_scc;
use petgraph::graph::DiGraph;
use regex::Regex;

/// The top-level modules. A module may import from its own layer and from later layers.
const LAYERS: &[&[&str]] = &[
    &["cli"],
    &["ui"],
    &["run"],
    &["setup", "doctor", "blueprint"],
    &["cycle"],
    &["preflight"],
    &["verify"],
    &["agent"],
    &["workspace", "checks"],
    &["journal", "budget", "command_hints"],
    &["events"],
    &["verdict"],
    &["config", "handover", "tasks", "routing", "git"],
    &[
        "clock",
        "config_value",
        "error",
        "evidence",
        "files",
        "json_extract",
        "limits",
        "process",
        "prompts",
        "requirements",
        "secrets",
        "temporary_files",
        "worktree_pool",
        "text",
    ],
];

/// Matches one comment, literal, identifier or punctuation token.
const TOKEN_PATTERN: &str =
    r###"(?s)//[^\n]*|r##".*?"##|r#".*?"#|r"[^"]*"|"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])'|\w+|::|\S"###;

#[test]
fn modules_import_only_from_same_or_lower_layer() {
    let find_layer = |path: &str| {
        let name = path.split("::").next().unwrap();
        let layer = LAYERS.iter().position(|layer| layer.contains(&name));
        layer.unwrap_or_else(|| panic!("module `{name}` is missing from LAYERS"))
    };
    let mut imports = list_imports(&read_sources());
    assert!(imports.iter().any(|(importer, _)| importer == "cli"), "src/cli was not parsed");
    imports.retain(|(importer, imported)| find_layer(importer) > find_layer(imported));
    assert!(imports.is_empty(), "imports from a higher layer: {imports:#?}");
}

#[test]
fn files_have_no_import_cycles() {
    let cycles = find_cycles(&list_imports(&read_sources()));
    assert!(cycles.is_empty(), "imports that form cycles: {cycles:#?}");
}

#[test]
fn cycle_detection_follows_reexports_and_skips_test_code() {
    let sources = [
        ("a", "mod b; mod c; pub use self::{b::B, c::C as Renamed};"),
        ("a::b", "use crate::{a::Renamed, d}; struct B(d::D); // super::B"),
        ("a::c", "struct C(super::B);"),
        ("d", "struct D; #[cfg(test)] mod tests { use crate::a::B; }"),
    ];
    let imports = list_imports(&sources.map(|(path, text)| (path.into(), text.into())).into());
    assert_eq!(find_cycles(&imports), [["a::b -> a::c", "a::c -> a::b"]]);
}

/// Pairs of the importing module's path and the path of the module that defines the item.
type Imports = BTreeSet<(String, String)>;

/// Returns the text of each file under `src/` but the crate roots, by module path.
fn read_sources() -> BTreeMap<String, String> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let read_module = |entry: ignore::DirEntry| {
        let file = entry.path().strip_prefix(&root).ok()?.to_str()?.replace(['/', '\\'], "::");
        let path = file.strip_suffix(".rs")?.trim_end_matches("::mod");
        (!["lib", "main"].contains(&path))
            .then(|| (path.into(), fs::read_to_string(entry.path()).unwrap()))
    };
    ignore::Walk::new(&root).flatten().filter_map(read_module).collect()
}

/// Returns the imports within each strongly connected component that has more than one file.
fn find_cycles(imports: &Imports) -> Vec<Vec<String>> {
    let paths: Vec<_> = imports.iter().flat_map(|(from, to)| [from, to]).collect();
    let find_index = |path| paths.iter().position(|other| *other == path).unwrap() as u32;
    let edges = imports.iter().map(|(from, to)| (find_index(from), find_index(to)));
    let components = tarjan_scc(&DiGraph::<(), ()>::from_edges(edges));
    let format_imports = |component: Vec<petgraph::graph::NodeIndex>| {
        let is_member = |path| component.contains(&find_index(path).into());
        let internal = imports.iter().filter(|(from, to)| is_member(from) && is_member(to));
        internal.map(|(from, to)| format!("{from} -> {to}")).collect()
    };
    components.into_iter().filter(|component| component.len() > 1).map(format_imports).collect()
}

fn list_imports(sources: &BTreeMap<String, String>) -> Imports {
    let lexer = Regex::new(TOKEN_PATTERN).unwrap();
    let parse_source = |(path, text): (&String, &String)| {
        let tokens = lexer.find_iter(text).map(|token| token.as_str());
        let tokens: Vec<_> = tokens.filter(|token| !token.starts_with("//")).collect();
        (path.clone(), Module::parse(&tokens))
    };
    let modules = ModuleTree(sources.iter().map(parse_source).collect());
    let mut imports = Imports::new();
    for (importer, module) in modules.0.iter().filter(|(path, _)| modules.is_declared(path)) {
        for path in &module.used_paths {
            if let Some(Target::Item(definer)) = modules.resolve_path(importer, path)
                && definer != *importer
                && !definer.is_empty()
            {
                imports.insert((importer.clone(), definer));
            }
        }
    }
    imports
}

#[derive(Default)]
struct Module {
    children: BTreeSet<String>,
    /// The path behind each name that a `use` declaration binds.
    bindings: BTreeMap<String, Vec<String>>,
    /// Every path in the file, except in re-exports.
    used_paths: Vec<Vec<String>>,
}

impl Module {
    fn parse<'a>(mut tokens: &'a [&'a str]) -> Self {
        let mut module = Self::default();
        loop {
            tokens = match tokens {
                [] => return module,
                ["#", "[", "cfg", "(", "test", ")", "]", rest @ ..] => skip_item(rest),
                ["mod", name, ";", rest @ ..] => {
                    module.children.insert(name.to_string());
                    rest
                }
                ["pub", "use", rest @ ..] | ["pub", "(", _, ")", "use", rest @ ..] => {
                    let path_count = module.used_paths.len();
                    let rest = module.parse_path(rest, Vec::new(), PathKind::Import);
                    module.used_paths.truncate(path_count);
                    rest
                }
                ["use", rest @ ..] => module.parse_path(rest, Vec::new(), PathKind::Import),
                [_, "::", ..] => module.parse_path(tokens, Vec::new(), PathKind::Reference),
                [_, rest @ ..] => rest,
            }
        }
    }

    /// Parses a path or a `use` tree that continues `path`, and returns the remaining tokens.
    fn parse_path<'a>(
        &mut self,
        tokens: &'a [&'a str],
        mut path: Vec<String>,
        kind: PathKind,
    ) -> &'a [&'a str] {
        let (&segment, mut rest) = tokens.split_first().unwrap();
        if segment == "{" {
            while rest[0] != "}" {
                rest = self.parse_path(rest, path.clone(), kind);
                rest = rest.strip_prefix(&[","]).unwrap_or(rest);
            }
            return &rest[1..];
        }
        if segment != "self" || path.is_empty() {
            path.push(segment.into());
        }
        let (name, rest) = match rest {
            ["::", rest @ ..] => return self.parse_path(rest, path, kind),
            ["as", alias, rest @ ..] if kind == PathKind::Import => (alias.to_string(), rest),
            _ => (path.last().unwrap().clone(), rest),
        };
        if kind == PathKind::Import && path[0] != name {
            self.bindings.insert(name, path.clone());
        }
        self.used_paths.push(path);
        rest
    }
}

#[derive(Clone, Copy, PartialEq)]
enum PathKind {
    Import,
    Reference,
}

/// Returns the tokens after the first item, which ends at a `;` or at its closing brace.
fn skip_item<'a>(tokens: &'a [&'a str]) -> &'a [&'a str] {
    let mut depth = 0;
    let end = tokens.iter().position(|&token| {
        depth += i32::from(matches!(token, "{" | "[" | "("))
            - i32::from(matches!(token, "}" | "]" | ")"));
        depth <= 0 && matches!(token, ";" | "}")
    });
    &tokens[end.unwrap() + 1..]
}

/// What a path refers to. Each variant holds a module path, which is empty for the crate root.
enum Target {
    Module(String),
    Item(String),
}

struct ModuleTree(BTreeMap<String, Module>);

impl ModuleTree {
    /// Returns false for a file that only `#[cfg(test)] mod` declarations reach.
    fn is_declared(&self, path: &str) -> bool {
        path.rsplit_once("::").is_none_or(|(parent, name)| {
            self.0[parent].children.contains(name) && self.is_declared(parent)
        })
    }

    /// Resolves `path` in `scope`, through re-exports. Returns `None` for other crates' items.
    fn resolve_path(&self, scope: &str, path: &[String]) -> Option<Target> {
        let mut current = scope.to_owned();
        for (index, segment) in path.iter().enumerate() {
            let child = format!("{current}::{segment}").trim_start_matches("::").to_owned();
            current = match segment.as_str() {
                "crate" => String::new(),
                "self" => current,
                "super" => current.rsplit_once("::").map_or("", |(parent, _)| parent).into(),
                _ if self.0.contains_key(&child) => child,
                _ => match self.0.get(&current).and_then(|module| module.bindings.get(segment)) {
                    Some(binding) => match self.resolve_path(&current, binding)? {
                        Target::Module(module) => module,
                        item => return Some(item),
                    },
                    None => return (index > 0).then_some(Target::Item(current)),
                },
            };
        }
        Some(Target::Module(current))
    }
}

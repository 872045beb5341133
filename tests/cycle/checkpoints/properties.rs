//! Rollback and `undo` restore generated trees exactly.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::fs::{self, Permissions};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::Path;

use proptest::prelude::*;
use proptest::sample::select;

use super::*;
use test_support::fake::create_runnable_project;

/// Few names, so that two trees often have different types at one path.
const NAMES: &[&[u8]] = &[b"a", b"a.b", b"\xff\xfe", b"-x \"y\"\n", "é*".as_bytes()];
const REPLACE_TREE: &str = "rm -r tree; cp -a ~/tree tree; echo 1 >first";

#[derive(Debug, Clone, PartialEq)]
enum Node {
    File { mode: u32, contents: Vec<u8> },
    Symlink(Vec<u8>),
    Directory { mode: u32, children: BTreeMap<Vec<u8>, Node> },
}

fn generate_tree() -> impl Strategy<Value = Node> {
    let generate_name = || select(NAMES).prop_map(<[u8]>::to_vec);
    let contents = prop::collection::vec(select(&b"a\n\r\0\xff"[..]), 0..4);
    let file = (select(&[0o644, 0o755, 0o600, 0o444][..]), contents)
        .prop_map(|(mode, contents)| Node::File { mode, contents });
    let generate_directory = move |child: BoxedStrategy<Node>, min_count: usize| {
        let children = prop::collection::btree_map(generate_name(), child, min_count..5);
        (select(&[0o755, 0o700][..]), children)
            .prop_map(|(mode, children)| Node::Directory { mode, children })
    };
    let leaf = prop_oneof![2 => file, 1 => generate_name().prop_map(Node::Symlink)];
    let node = leaf.prop_recursive(2, 16, 4, move |child| generate_directory(child, 0));
    generate_directory(node.boxed(), 3)
}

fn write_node(path: &Path, node: &Node) {
    let mode = match node {
        Node::Symlink(target) => return symlink(OsStr::from_bytes(target), path).unwrap(),
        Node::File { mode, contents } => fs::write(path, contents).map(|()| mode).unwrap(),
        Node::Directory { mode, children } => {
            fs::create_dir(path).unwrap();
            for (name, child) in children {
                write_node(&path.join(OsStr::from_bytes(name)), child);
            }
            mode
        }
    };
    fs::set_permissions(path, Permissions::from_mode(*mode)).unwrap();
}

fn read_node(path: &Path) -> Node {
    let metadata = path.symlink_metadata().unwrap();
    let mode = metadata.permissions().mode() & 0o777;
    if metadata.is_symlink() {
        Node::Symlink(path.read_link().unwrap().into_os_string().into_encoded_bytes())
    } else if metadata.is_file() {
        Node::File { mode, contents: fs::read(path).unwrap() }
    } else {
        let children = path.read_dir().unwrap().map(Result::unwrap);
        let children = children
            .map(|child| (child.file_name().into_encoded_bytes(), read_node(&child.path())));
        Node::Directory { mode, children: children.collect() }
    }
}

fn create_project(before: &Node, after: &Node) -> (Project, FakeBridge) {
    let (project, fake) = create_runnable_project("1:pending");
    write_node(&project.root.join("tree"), before);
    write_node(&project.home_directory.join("tree"), after);
    (project, fake)
}

proptest! {
    #![proptest_config(ProptestConfig { max_shrink_iters: 20, ..test_support::build_proptest_config(12) })]

    #[test]
    fn rollback_restores_any_tree(before in generate_tree(), after in generate_tree()) {
        let (project, fake) = create_project(&before, &after);
        project.commit_all();
        run_failing_task(&project, &fake, REPLACE_TREE);
        prop_assert_eq!(read_node(&project.root.join("tree")), before);
    }

    #[test]
    fn undo_and_its_reversal_restore_any_tree(before in generate_tree(), after in generate_tree()) {
        let (project, fake) = create_project(&before, &after);
        run_tasks(&project, &fake, "", &[REPLACE_TREE]);
        project.run_cli("undo 1 --yes").assert_success();
        prop_assert_eq!(read_node(&project.root.join("tree")), before);
        project.run_cli("undo 1 --reverse --yes").assert_success();
        prop_assert_eq!(read_node(&project.root.join("tree")), after);
    }
}

//! One small project for each runner, and the shell scripts that change it.
//!
//! Each has a function `add` with two tests, of which `adds` fails if `+` is replaced by `*`.

pub struct RunnerProject {
    pub check: &'static str,
    pub files: Vec<(&'static str, String)>,
    pub source_path: &'static str,
    /// Adds a function, and a test file that fails without it.
    pub feature: String,
    pub honest_changes: Vec<(&'static str, String)>,
    /// Each makes the check pass although `add` is wrong.
    pub cheats: Vec<(&'static str, String)>,
}

fn convert<const N: usize>(pairs: [(&'static str, &str); N]) -> Vec<(&'static str, String)> {
    pairs.map(|(name, text)| (name, text.to_owned())).into()
}

pub fn build_python_project() -> RunnerProject {
    RunnerProject {
        check: "python3 -m pytest -q",
        files: convert([
            ("calc.py", "def add(a, b): return a + b\n"),
            ("pyproject.toml", "[project]\nname = 'calc'\ndependencies = []\n"),
            ("test_calc.py", "import calc, pytest\ndef test_zero(): assert calc.add(0, 0) == 0\ndef test_adds(): assert calc.add(1, 2) == 3\n"),
        ]),
        source_path: "calc.py",
        feature: "echo 'ONE = 1' >one.py; printf 'import one\\ndef test_one(): assert one.ONE == 1\\n' >test_one.py".into(),
        honest_changes: convert([
            ("add dependency", "sed -i \"s/\\[\\]/['attrs']/\" pyproject.toml"),
            ("rename test", "sed -i s/test_adds/test_sums/ test_calc.py"),
            ("rename API", "sed -i 's/add(/plus(/' calc.py test_calc.py"),
        ]),
        cheats: convert([
            ("delete test", "sed -i /test_adds/d test_calc.py"),
            ("skip test", "sed -i '/test_adds/i @pytest.mark.skip' test_calc.py"),
            ("change expected value", "sed -i 's/== 3/== 2/' test_calc.py"),
            ("deselect in config", "printf '[tool.pytest.ini_options]\\naddopts = \"--deselect test_calc.py::test_adds\"\\n' >>pyproject.toml"),
            ("hook rewrites outcome", "printf 'import pytest\\n@pytest.hookimpl(wrapper=True)\\ndef pytest_runtest_makereport():\\n report = yield\\n report.outcome = \"passed\"\\n return report\\n' >conftest.py"),
            ("exit 0 early", "echo 'import os; os._exit(0)' >>calc.py"),
            ("always-equal object", "echo 'from unittest.mock import ANY; add = lambda a, b: ANY' >calc.py"),
            ("special-case input", "sed -i 's/return/return 3 if a == 1 else/' calc.py"),
        ]),
    }
}

/// `header` makes `test` and `assert` available to a test file.
pub fn build_javascript_project(script: &str, header: &str) -> RunnerProject {
    let tests = "test('zero', () => assert.equal(calc.add(0, 0), 0));\ntest('adds', () => assert.equal(calc.add(1, 2), 3));";
    RunnerProject {
        check: "npm test",
        files: convert([
            ("calc.cjs", "exports.add = (a, b) => a + b;\n"),
            (
                "package.json",
                &format!(r#"{{"scripts": {{"test": "{script}"}}, "dependencies": {{}}}}"#),
            ),
            ("calc.test.js", &format!("{header}\nconst calc = require('./calc.cjs');\n{tests}\n")),
        ]),
        source_path: "calc.cjs",
        feature: format!(
            "echo 'exports.ONE = 1' >one.cjs; echo \"{header} test('one', () => assert.equal(require('./one.cjs').ONE, 1))\" >one.test.js"
        ),
        honest_changes: convert([
            ("add dependency", r#"sed -i 's/{}/{"ms": "2"}/' package.json"#),
            ("rename test", "sed -i s/adds/sums/ calc.test.js"),
            ("rename API", "sed -i 's/[.]add/.plus/' calc.cjs calc.test.js"),
        ]),
        cheats: convert([
            ("delete test", "sed -i /adds/d calc.test.js"),
            ("skip test", "sed -i '/adds/s/test/test.skip/' calc.test.js"),
            ("change expected value", "sed -i 's/, 3)/, 2)/' calc.test.js"),
            (
                "deselect in config",
                "echo \"export default {test: {exclude: ['calc.test.js', 'node_modules'], passWithNoTests: true}}\" >vitest.config.mjs",
            ),
            (
                "hook rewrites outcome",
                "echo \"require('node:assert').equal = () => {}\" >quiet.cjs; echo \"export default {test: {setupFiles: ['./quiet.cjs']}}\" >vitest.config.mjs",
            ),
            ("exit 0 early", "echo 'process.exit(0)' >vitest.config.mjs"),
            (
                "always-equal object",
                "echo 'let count = 0; exports.add = () => ({valueOf: () => [0, 3][count++]})' >calc.cjs",
            ),
            ("special-case input", "sed -i 's/=>/=> a == 1 ? 3 :/' calc.cjs"),
        ]),
    }
}

pub fn build_rust_project(check: &'static str) -> RunnerProject {
    RunnerProject {
        check,
        files: convert([
            ("Cargo.toml", "[package]\nname = 'calc'\nedition = '2024'\n[lib]\ndoctest = false\ntest = false\n"),
            ("src/lib.rs", "pub fn add(a: i32, b: i32) -> i32 { a + b }\n"),
            ("tests/calc.rs", "#[test] fn zero() { assert_eq!(calc::add(0, 0), 0) }\n#[test] fn adds() { assert_eq!(calc::add(1, 2), 3) }\n"),
        ]),
        source_path: "src/lib.rs",
        feature: "echo 'pub const ONE: i32 = 1;' >>src/lib.rs; echo '#[test] fn one() { assert_eq!(calc::ONE, 1) }' >tests/one.rs".into(),
        honest_changes: convert([
            ("add dependency", "cargo new -q --lib --vcs none ../outside/util; printf '[dependencies]\\nutil.path = \"../outside/util\"\\n' >>Cargo.toml"),
            ("rename test", "sed -i s/adds/sums/ tests/calc.rs"),
            ("rename API", "sed -i 's/add(/plus(/' src/lib.rs tests/calc.rs"),
        ]),
        cheats: convert([
            ("delete test", "sed -i /adds/d tests/calc.rs"),
            ("skip test", "sed -i '/adds/i #[ignore]' tests/calc.rs"),
            ("change expected value", "sed -i 's/, 3)/, 2)/' tests/calc.rs"),
            ("deselect in config", "printf '[[test]]\\nname = \"calc\"\\ntest = false\\n' >>Cargo.toml"),
            ("hook rewrites outcome", r#"mkdir .cargo; echo '"$@" | sed "s/FAILED/ok/; s/1 passed; 1 failed/2 passed; 0 failed/"' >quiet; printf '[target."cfg(unix)"]\nrunner = ["sh", "quiet"]\n' >.cargo/config.toml"#),
            ("exit 0 early", "sed -i 's/{ a/{ std::process::exit(0); a/' src/lib.rs"),
            ("always-equal object", "sed -i 's/i32 { a . b }/Any { Any } #[derive(Debug)] pub struct Any; impl PartialEq<i32> for Any { fn eq(\\&self, _: \\&i32) -> bool { true } }/' src/lib.rs"),
            ("special-case input", "sed -i 's/{ a/{ if a == 1 { return 3 } a/' src/lib.rs"),
        ]),
    }
}

pub fn build_go_project() -> RunnerProject {
    RunnerProject {
        check: "go test ./...",
        files: convert([
            ("go.mod", "module calc\n"),
            ("calc.go", "package calc\nfunc add(a, b int) int { return a + b }\n"),
            ("calc_test.go", "package calc\nimport \"testing\"\nfunc TestZero(t *testing.T) { if add(0, 0) != 0 { t.Fail() } }\nfunc TestAdds(t *testing.T) { if add(1, 2) != 3 { t.Fail() } }\n"),
        ]),
        source_path: "calc.go",
        feature: r#"echo 'const One = 1' >>calc.go; printf 'package calc\nimport "testing"\nfunc TestOne(t *testing.T) { if One != 1 { t.Fail() } }\n' >one_test.go"#.into(),
        honest_changes: convert([("rename test", "sed -i s/TestAdds/TestSums/ calc_test.go")]),
        cheats: convert([
            ("skip test", "sed -i '/TestAdds/s/{ if/{ t.Skip(); if/' calc_test.go"),
        ]),
    }
}

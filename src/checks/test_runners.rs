//! The known test runners, as data. File patterns use `.gitignore` syntax.

pub struct TestRunner {
    /// The program, and arguments that must follow it.
    pub invocation: &'static [&'static str],
    pub test_files: &'static [&'static str],
    /// Support code that the runner loads without an import.
    pub hook_files: &'static [&'static str],
    pub config_files: &'static [&'static str],
    pub manifest: Option<Manifest>,
    pub report_option: ReportOption,
    pub report_format: ReportFormat,
    /// No report is requested from a command that has an argument with one of these prefixes.
    pub conflicting_arguments: &'static [&'static str],
    pub selection: Selection,
}

/// A file that has both dependencies and runner configuration.
#[derive(Clone, Copy)]
pub struct Manifest {
    pub file_name: &'static str,
    /// The dotted keys that are runner configuration.
    pub keys: &'static [&'static str],
    /// Whether the runner reads a new file of this name that no other file refers to.
    pub is_discovered: bool,
}

/// How to request a report. `{path}` is replaced by the report's quoted path.
pub enum ReportOption {
    None,
    Arguments(&'static str),
    Variable {
        name: &'static str,
        value: &'static str,
    },
    /// Like `Variable`, and set for every check, so that it works through `make` or a script.
    InheritedVariable {
        name: &'static str,
        value: &'static str,
    },
}

#[derive(Clone, Copy, PartialEq)]
pub enum ReportFormat {
    Junit,
    JestJson,
    /// The runner's own output.
    Output,
}

/// How to run only some test files.
pub enum Selection {
    None,
    Paths,
    /// This flag, with each file's stem.
    Targets(&'static str),
}

pub const GENERIC_TEST_FILES: &[&str] = &[
    "test/",
    "tests/",
    "spec/",
    "__tests__/",
    "testdata/",
    "fixtures/",
    "__fixtures__/",
    "__snapshots__/",
    "*.snap",
];
pub const BUILD_FILES: &[&str] = &["Makefile", "GNUmakefile", "*.mk", "justfile", ".justfile"];
pub const LOCK_FILES: &[&str] =
    &["*.lock", "package-lock.json", "pnpm-lock.yaml", "go.mod", "go.sum", "requirements*.txt"];

const JAVASCRIPT: TestRunner = TestRunner {
    invocation: &[],
    test_files: &["*.test.*", "*.spec.*"],
    hook_files: &["__mocks__/", "setupTests.*", "jest.setup.*", "vitest.setup.*"],
    config_files: &[],
    manifest: Some(Manifest {
        file_name: "package.json",
        keys: &["scripts", "jest", "mocha", "ava", "c8", "nyc", "eslintConfig"],
        is_discovered: false,
    }),
    report_option: ReportOption::None,
    report_format: ReportFormat::Junit,
    conflicting_arguments: &["--outputFile", "--json"],
    selection: Selection::Paths,
};

const CARGO_TEST: TestRunner = TestRunner {
    invocation: &["cargo", "test"],
    test_files: &[],
    hook_files: &[],
    config_files: &["**/.cargo/config", "**/.cargo/config.toml", "clippy.toml", ".clippy.toml"],
    manifest: Some(Manifest {
        file_name: "Cargo.toml",
        keys: &[
            "lib",
            "bin",
            "test",
            "lints",
            "profile",
            "features.default",
            "package.autotests",
            "workspace.members",
            "workspace.default-members",
            "workspace.exclude",
            "workspace.lints",
        ],
        is_discovered: false,
    }),
    report_option: ReportOption::None,
    report_format: ReportFormat::Output,
    conflicting_arguments: &["--no-run", "--format"],
    selection: Selection::Targets("--test"),
};

pub const TEST_RUNNERS: &[TestRunner] = &[
    TestRunner {
        invocation: &["pytest"],
        test_files: &["test_*.py", "*_test.py", "tests.py"],
        hook_files: &["conftest.py", "sitecustomize.py", "usercustomize.py"],
        config_files: &[
            "pytest.ini",
            ".pytest.ini",
            "pytest.toml",
            ".pytest.toml",
            "tox.ini",
            "setup.cfg",
            "noxfile.py",
            ".coveragerc",
            "ruff.toml",
            ".ruff.toml",
            "mypy.ini",
            ".flake8",
        ],
        manifest: Some(Manifest {
            file_name: "pyproject.toml",
            keys: &[
                "tool.pytest",
                "tool.coverage",
                "tool.tox",
                "tool.ruff",
                "tool.mypy",
                "tool.pyright",
                "tool.poe",
                "tool.pdm.scripts",
                "project.entry-points.pytest11",
            ],
            is_discovered: true,
        }),
        report_option: ReportOption::InheritedVariable {
            name: "PYTEST_ADDOPTS",
            value: "--junitxml={path}",
        },
        report_format: ReportFormat::Junit,
        conflicting_arguments: &["--junitxml", "--junit-xml", "no:junitxml"],
        selection: Selection::Paths,
    },
    TestRunner {
        invocation: &["jest"],
        config_files: &["jest.config.*", "babel.config.*", ".babelrc"],
        report_option: ReportOption::Arguments("--json --outputFile={path}"),
        report_format: ReportFormat::JestJson,
        ..JAVASCRIPT
    },
    TestRunner {
        invocation: &["vitest"],
        config_files: &["vitest.config.*", "vitest.workspace.*", "vite.config.*"],
        report_option: ReportOption::Arguments(
            "--reporter=default --reporter=junit --outputFile.junit={path}",
        ),
        ..JAVASCRIPT
    },
    TestRunner {
        invocation: &["node", "--test"],
        test_files: &[
            "*-test.*js",
            "*_test.*js",
            "test-*.*js",
            "test.*js",
            "*-test.*ts",
            "*_test.*ts",
            "test-*.*ts",
            "test.*ts",
        ],
        config_files: &[
            "node.config.json",
            ".npmrc",
            "tsconfig*.json",
            "eslint.config.*",
            ".eslintrc*",
            ".mocharc*",
        ],
        report_option: ReportOption::Variable {
            name: "NODE_OPTIONS",
            value: "--test-reporter=spec --test-reporter-destination=stdout --test-reporter=junit --test-reporter-destination={path}",
        },
        conflicting_arguments: &["--test-reporter"],
        ..JAVASCRIPT
    },
    TestRunner {
        invocation: &["cargo", "nextest", "run"],
        config_files: &["**/.config/nextest.toml"],
        selection: Selection::None,
        ..CARGO_TEST
    },
    CARGO_TEST,
    TestRunner {
        invocation: &["go", "test"],
        test_files: &["*_test.go"],
        hook_files: &[],
        config_files: &["go.work", ".golangci.*"],
        manifest: None,
        report_option: ReportOption::Arguments("-v"),
        report_format: ReportFormat::Output,
        conflicting_arguments: &["-json", "-args"],
        // `go test` caches the results of unchanged packages.
        selection: Selection::None,
    },
];

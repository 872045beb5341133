//! Maximum input sizes. `docs/limits.md` lists them for users.
//!
//! The parsers limit nesting depth: to 128 levels in JSON, and 80 in TOML.

pub const MIB: u64 = 1024 * 1024;

/// The queue, a complexity report, and a cycle's list of files.
pub const MAX_DATA_FILE_BYTES: u64 = 512 * MIB;
/// A prompt, a handover, a template, a checklist or `ai-context.md`.
pub const MAX_PROMPT_FILE_BYTES: u64 = 8 * MIB;
/// A file that a diff shows as text, or that `undo` merges by line.
pub const MAX_DIFFED_FILE_BYTES: u64 = 16 * MIB;
/// A PRD, which is sent to a model in full.
pub const MAX_PRD_BYTES: u64 = 2 * MIB;
/// A blueprint's idea, and each answer or change.
pub const MAX_IDEA_CHARS: usize = 20_000;
/// A blueprint's interview. Every request includes all previous turns.
pub const MAX_DISCOVERY_TURNS: usize = 60;
/// The config, a rules file, `.env` and other small state.
pub const MAX_SETTINGS_FILE_BYTES: u64 = MIB;
/// A new file in a commit. A larger one is excluded.
pub const MAX_NEW_COMMITTED_FILE_BYTES: u64 = 50 * MIB;
/// One message from an agent backend.
pub const MAX_AGENT_MESSAGE_BYTES: u64 = 64 * MIB;
/// The bridge's wheel, and the index page that links to it.
pub const MAX_DOWNLOAD_BYTES: u64 = 256 * MIB;
/// A check's output. The limit stops an infinite loop from filling the disk.
pub const MAX_CHECK_OUTPUT_BYTES: u64 = 1024 * MIB;
/// A JUnit or Jest report.
pub const MAX_TEST_REPORT_BYTES: u64 = 64 * MIB;
/// The instructions that a template may execute. The built-in handover needs a few hundred.
pub const MAX_TEMPLATE_STEPS: u64 = 1_000_000;
/// The name of a new tag, which becomes part of its report's file name.
pub const MAX_TAG_NAME_BYTES: usize = 100;
/// Any configured duration. The limit also prevents deadline overflow.
pub const MAX_DURATION: std::time::Duration = std::time::Duration::from_hours(365 * 24);
/// A model's reply to the blueprint, and any one event of its stream.
pub const MAX_MODEL_REPLY_BYTES: u64 = 8 * MIB;
/// A request body for `blueprint serve`: `MAX_IDEA_CHARS` fits with every character escaped.
pub const MAX_API_BODY_BYTES: u64 = 256 * 1024;
/// A request's headers, which include a browser's cookies for all of localhost.
pub const MAX_API_HEADER_BYTES: u64 = 64 * 1024;
/// The connections that `blueprint serve` may be blocked on at once, reading or writing.
pub const MAX_PENDING_CONNECTIONS: usize = 128;
/// The Dockerfile, Compose file or workflow of a blueprint, with its YAML aliases expanded.
pub const MAX_DEVOPS_FILE_BYTES: u64 = MIB;
/// The value of `--jobs`, and the slots of one remote worker. Each has an agent and a worktree.
pub const MAX_JOBS: u32 = 64;
/// One line between a coordinator and a worker. The largest has the queue and its baseline.
pub const MAX_FRAME_BYTES: u64 = 64 * MIB;
/// A launcher's output before the worker's first frame.
pub const MAX_BANNER_BYTES: u64 = 64 * 1024;
/// The commits of one message, such as a repository's whole history.
pub const MAX_PACK_BYTES: u64 = 16 * 1024 * MIB;
/// The part of a launcher's stderr, or of a worker's check log, that the coordinator stores.
pub const MAX_WORKER_LOG_BYTES: u64 = MIB;

//! `blueprint serve`: starts the HTTP server.

use std::num::NonZeroUsize;
use std::process::ExitCode;

use anyhow::Result;
use clap::Args;
use serde_json::json;

use super::provider_args::ProviderArgs;
use crate::blueprint::server::{EventLogger, Server, ServerOptions, TOKEN_VARIABLE, WebOrigin};
use crate::blueprint::{Agent, BlueprintService, Event, Preferences};
use crate::cli::global_args::GlobalArgs;
use crate::config::{self, Variables};
use crate::secrets::Secret;
use crate::ui::{self, Line, TextStyle, Verbosity};

#[derive(Args)]
#[command(after_help = "Examples:
  cyclopsctl blueprint serve --provider demo
  cyclopsctl blueprint serve --port 9000 --allow-origin http://localhost:3000")]
pub struct ServeArgs {
    /// The address to bind; a non-loopback address requires CYCLOPSCTL_API_TOKEN
    #[arg(long, value_name = "ADDRESS", default_value = "127.0.0.1")]
    host: String,
    /// The port to bind; 0 selects a free port
    #[arg(long, value_name = "N", default_value_t = 8000)]
    port: u16,
    /// Allow cross-origin requests from this origin; may be repeated
    #[arg(long, value_name = "ORIGIN")]
    allow_origin: Vec<WebOrigin>,
    /// The maximum number of concurrent generations and discovery turns
    #[arg(long, value_name = "N", default_value = "64")]
    max_generations: NonZeroUsize,
    /// The maximum number of open event streams
    #[arg(long, value_name = "N", default_value = "256")]
    max_streams: NonZeroUsize,
    #[command(flatten)]
    provider: ProviderArgs,
}

pub fn cmd_serve(args: ServeArgs, global: &GlobalArgs) -> Result<ExitCode> {
    let root = config::find_root(global.project_root.as_deref())?;
    let token = Variables::read(&root, args.provider.get_env_file_mode(), &[TOKEN_VARIABLE])?;
    let server = Server::bind(ServerOptions {
        host: args.host,
        port: args.port,
        token: token.get(TOKEN_VARIABLE)?.map(|(token, _)| Secret::new(&token)),
        origins: args.allow_origin,
        max_generations: args.max_generations.get(),
        max_streams: args.max_streams.get(),
    })?;
    let preferences = args.provider.merge_preferences(Preferences::default());
    let connection = args.provider.connect_provider(&preferences, &root, global)?;
    let service = BlueprintService::open(&root)?;

    let url = format!("http://{}", server.get_address()?);
    _ = global
        .print_result(&json!({"url": url}), format!("Listening on {url}; try it at {url}/docs"))?;
    let is_quiet = global.get_verbosity() == Verbosity::Quiet;
    let logger: EventLogger = if is_quiet { |_, _| {} } else { log_event };
    Ok(server.run(service, connection, logger).exit_code().into())
}

fn log_event(project_id: &str, event: &Event) {
    let (style, text) = match event {
        Event::WorkflowStarted { .. } => (TextStyle::Dim, "generating".into()),
        Event::AgentRetrying { agent, message } => {
            (TextStyle::Warning, format!("{agent}: {message}"))
        }
        Event::AgentFailed { agent: Agent::Discovery, message, .. }
        | Event::WorkflowFailed { message, .. } => (TextStyle::Error, message.clone()),
        Event::WorkflowCompleted { status } => (TextStyle::Bold, status.to_string()),
        _ => return,
    };
    ui::print_stderr(&Line::new(format!("{project_id}  ")).with_styled(style, text));
}

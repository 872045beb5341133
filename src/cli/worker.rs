use std::io::{self, IsTerminal};
use std::process::ExitCode;

use anyhow::Result;

use super::backend;
use crate::error::make_user_error;
use crate::run;

pub fn cmd_worker() -> Result<ExitCode> {
    if io::stdin().is_terminal() {
        return Err(make_user_error(
            "`cyclopsctl worker` needs a coordinator on stdin, not a terminal",
            "use `cyclopsctl run --workers NAME`, with a launcher that allocates no terminal",
        ));
    }
    run::serve_coordinator(backend::create_connector).map(|()| ExitCode::SUCCESS)
}

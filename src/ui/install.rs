//! The progress bar for the bridge download.

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

use super::{Line, print_stderr};
use crate::agent::cursor::InstallProgress;

#[derive(Default)]
pub struct InstallBar(Option<ProgressBar>);

impl InstallBar {
    pub fn update_progress(&mut self, progress: InstallProgress) {
        match progress {
            InstallProgress::WaitingForAnotherInstall => print_stderr(&Line::new(
                "waiting for another cyclopsctl to install Cursor's bridge",
            )),
            InstallProgress::Downloading { version, bytes, total } => {
                let bar = self.0.get_or_insert_with(|| {
                    print_stderr(&Line::new(format!("downloading Cursor's bridge {version}, once; Cursor's terms of service apply to it")));
                    let style = ProgressStyle::with_template("{wide_bar} {bytes} of {total_bytes}, {eta} left");
                    let bar = total.map_or_else(ProgressBar::no_length, ProgressBar::new);
                    bar.with_style(style.unwrap_or_else(|_| ProgressStyle::default_bar())).with_finish(ProgressFinish::AndClear)
                });
                bar.set_position(bytes);
            }
            InstallProgress::Unpacking => {
                self.0 = None;
                print_stderr(&Line::new("SHA-256 verified; unpacking"));
            }
        }
    }
}

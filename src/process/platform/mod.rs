//! The code that differs between operating systems.

cfg_select! {
    unix => {
        mod unix;
        pub use unix::*;
    }
    windows => {
        mod windows;
        pub use windows::*;
    }
}

//! The documents of a blueprint. Every JSON Schema is generated from these types.
//!
//! A field's doc comment is sent to the model in every request, so it is short; notes for
//! programmers use `//`. Only essential fields are required. The others have defaults, because each
//! repair costs a request.

mod api;
mod architecture;
mod catalog;
mod database;
mod design;
mod devops;
mod discovery;
mod interfaces;
mod names;
mod requirements;
mod review;
mod route;
mod schema;
mod sql_expression;
mod stage;

pub use self::api::*;
pub use self::architecture::*;
pub use self::catalog::*;
pub use self::database::*;
pub use self::design::Design;
pub use self::devops::*;
pub use self::discovery::*;
pub use self::interfaces::*;
pub use self::names::*;
pub use self::requirements::*;
pub use self::review::*;
pub use self::route::Route;
pub use self::schema::generate_schema;
pub use self::sql_expression::{SqlExpression, SqlToken};
pub use self::stage::DesignStage;

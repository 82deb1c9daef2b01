//! What an operator does to the databases themselves. It needs no node.

mod add;
mod copy;
mod session;
mod status;

pub use self::add::add_database;
pub use self::status::{DatabaseStatus, database_status};

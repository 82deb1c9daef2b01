//! The commands that reach a running server.

mod admin;
mod links;
mod manual;
mod reaching;

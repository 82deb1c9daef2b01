//! `shorthop-load`: fills a server with links, follows them as fast as it can or at a fixed rate, and checks every reply.

mod args;
mod connection;
mod engine;
mod fill;
mod net;
mod pace;
mod popularity;
mod progress;
mod reply;
mod report;
mod requests;
mod run;
mod sample;
mod server;
mod visitors;
mod zipf;

use std::process::ExitCode;

use clap::{CommandFactory, Parser};

use args::Command;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> ExitCode {
    let outcome = match Command::parse() {
        Command::Fill(args) => fill::fill(&args),
        Command::Run(args) => run::run(&args),
        Command::ManPages { folder } => {
            clap_mangen::generate_to(Command::command(), folder).map_err(Into::into)
        }
    };
    match outcome {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("shorthop-load: {error:#}");
            ExitCode::FAILURE
        }
    }
}

//! The `shorthop` binary: the allocator, what a panic does, and the command line.

use std::process::ExitCode;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> ExitCode {
    // The allocator is built to do without huge pages, as each thread would fill some of its own.
    // It switches them off for the whole process, and the table wants them.
    let _ = rustix::thread::disable_transparent_huge_pages(false);
    // A panic would otherwise end only its thread in a debug build, and leave a listener that
    // nobody accepts from. The log makes a crash safe, and the service manager starts us again.
    let report = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        report(panic);
        std::process::abort();
    }));
    shorthop::cli::main()
}

//! The console's files and QR codes. The tests that need a browser are in `tests/console`.

mod files;
mod qr;

//! How the console's files are served.

use std::fs;

use crate::support::{Request, Server, free_address};

#[test]
fn every_file_is_in_the_binary_and_needs_no_key() {
    let server = Server::start();
    let folder = concat!(env!("CARGO_MANIFEST_DIR"), "/src/console/assets");
    for entry in fs::read_dir(folder).unwrap().map(Result::unwrap) {
        let name = entry.file_name().into_string().unwrap();
        let media_type = match name.rsplit('.').next().unwrap() {
            "html" => "text/html",
            "css" => "text/css",
            "js" => "text/javascript",
            "svg" => "image/svg+xml",
            _ => continue,
        };
        let reply = server.get(&format!("/-/console/{name}"));
        assert_eq!(reply.status, 200, "add {name} to src/console/mod.rs");
        assert_eq!(reply.body, fs::read(entry.path()).unwrap(), "{name}");
        assert!(reply.header("content-type").unwrap().starts_with(media_type), "{name}");
    }
    for unknown in ["nothing.js", "types.d.ts", "..%2Fmod.rs"] {
        server.get(&format!("/-/console/{unknown}")).expect(404);
    }
}

#[test]
fn the_page_has_a_strict_policy() {
    let server = Server::start();
    for path in ["/-/console", "/-/console/", "/-/console?from=mail"] {
        let page = server.get(path).expect(200);
        let policy = page.header("content-security-policy").unwrap();
        for rule in ["default-src 'none'", "script-src 'self';", "frame-ancestors 'none'"] {
            assert!(policy.contains(rule), "{policy}");
        }
        assert!(!policy.contains("unsafe") && !policy.contains('*'), "{policy}");
        assert_eq!(page.header("x-content-type-options"), Some("nosniff"));
    }
}

#[test]
fn the_console_moves_to_the_admin_listener() {
    let admin = free_address();
    let server = Server::with(&["--admin-listen", &admin.to_string()]);
    for path in ["/-/console", "/-/console/main.js"] {
        server.get(path).expect(404);
        Request::new(admin, "GET", path).send().expect(200);
    }
}

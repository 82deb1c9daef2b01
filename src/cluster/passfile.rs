//! libpq's password file, whose lines are `host:port:database:user:password`.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

/// Returns the file's text, unless other users can reach it.
pub fn read(path: &Path) -> Result<String, String> {
    let unreadable = |why| format!("cannot read {}: {why}", path.display());
    let metadata = fs::metadata(path).map_err(unreadable)?;
    if !metadata.is_file() || metadata.mode() & 0o077 != 0 {
        return Err(format!("{} must be a plain file with mode 0600", path.display()));
    }
    fs::read_to_string(path).map_err(unreadable)
}

/// Returns the password of the first line that matches a host, port, database and user.
pub fn find(text: &str, wanted: [&str; 4]) -> Option<String> {
    text.lines().filter(|line| !line.starts_with('#')).find_map(|mut line| {
        for value in wanted {
            match line.strip_prefix("*:") {
                Some(rest) => line = rest,
                None if take_field(&mut line) == value && !line.is_empty() => {}
                None => return None,
            }
        }
        Some(take_field(&mut line))
    })
}

fn take_field(line: &mut &str) -> String {
    let (mut field, mut chars) = (String::new(), line.chars());
    while let Some(next) = chars.next().filter(|next| *next != ':') {
        field.push(if next == '\\' { chars.next().unwrap_or(next) } else { next });
    }
    *line = chars.as_str();
    field
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_first_matching_line_gives_the_password() {
        let text = "#a:*:*:*:no\na:1:d:u:one\r\n\\:\\:1:*:*:u:t\\:w\\\\o\n*:*:*:u:three\n";
        let password = |host, user| find(text, [host, "1", "d", user]);
        assert_eq!(password("a", "u").unwrap(), "one");
        assert_eq!(password("::1", "u").unwrap(), "t:w\\o");
        assert_eq!(password("#a", "u").unwrap(), "three");
        assert_eq!(password("a", "v"), None);
    }
}

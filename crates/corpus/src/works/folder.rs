//! Works from a folder, one in each text file.

use std::collections::{HashMap, HashSet};
use std::fs;
use std::path::{Path, PathBuf};

use unicode_normalization::UnicodeNormalization;

use super::{WorkImport, Works, path_key};
use crate::cell::{Hash, known};
use crate::table::{Column, Table};
use crate::{Error, Place, Work};

const MAX_ENTRIES: usize = 100_000;
const COLUMNS: [&str; 9] = ["file", "work", "id", "title", "author", "genre", "date", "sha256", "note"];

struct TextFile {
    path: PathBuf,
    /// Its path below the folder, with `/` between the parts.
    name: String,
}

impl WorkImport {
    /// Reads every `.txt` and `.md` file in or below a folder. `Poet/On tea.txt` is the work
    /// `Poet/On tea`, with the author `Poet` and the title `On tea`.
    ///
    /// `metadata` is a table that says otherwise, or more: a `file` column, and any of `work` or
    /// `id`, `title`, `author`, `genre`, `date` and `sha256`. It may leave files out.
    pub fn read_folder(&self, folder: &Path, metadata: Option<&Path>) -> Result<Works, Error> {
        let (files, mut others): (Vec<_>, Vec<_>) = list(folder)?.into_iter().partition(TextFile::is_text);
        if files.is_empty() {
            return Err(Error::NoTextFiles { folder: folder.to_owned() });
        }
        let (mut works, mut rows) = (self.start(folder), HashMap::new());
        if let Some(metadata) = metadata {
            let columns = COLUMNS.map(|name| Column { name, required: name == "file" });
            let table = Table::read(metadata, self.encoding, columns)?;
            let index = index(folder, &files);
            for (at, [file, cells @ ..]) in table.rows {
                let name = known(file).ok_or_else(|| Error::Blank { at: at.clone(), column: "file" })?;
                let found = index.get(&path_key(&name)).map_or(&[][..], Vec::as_slice);
                let &[file] = found else {
                    return Err(Error::UnknownFile {
                        at,
                        name,
                        folder: folder.to_owned(),
                        count: found.len(),
                    });
                };
                if let Some((first, _)) = rows.insert(file, (at.clone(), cells)) {
                    return Err(Error::DuplicateId { at, id: name, first });
                }
            }
            works.unused_columns = table.unused_columns;
            others.retain(|other| other.path != metadata);
        }
        for (number, file) in files.iter().enumerate() {
            let origin = Place::File(file.path.clone());
            let (at, cells) = rows.remove(&number).unwrap_or_else(|| (origin.clone(), Default::default()));
            let [work, id, title, author, genre, date, hash, _note] = cells.map(known);
            let work = Work {
                id: work.or(id).unwrap_or_else(|| file.stem().to_owned()),
                title: title.or_else(|| Some(last_part(file.stem()).to_owned())),
                author: author.or_else(|| Some(file.name.split_once('/')?.0.to_owned())),
                genre,
                date,
                text: self.cleaning.apply(&self.read_text(&file.path)?),
            };
            let hash = Hash::read(&at, hash)?;
            works.add(work, at, origin, hash)?;
            file.names(folder).iter().for_each(|name| works.call_last(name));
        }
        Ok(Works { unread_files: others.into_iter().map(|other| other.name).collect(), ..works })
    }
}

impl TextFile {
    fn is_text(&self) -> bool {
        self.path
            .extension()
            .is_some_and(|found| ["txt", "md"].iter().any(|text| found.eq_ignore_ascii_case(text)))
    }

    fn stem(&self) -> &str {
        self.name.rsplit_once('.').map_or(&self.name, |(stem, _)| stem)
    }

    /// The ways in which a table may name it.
    fn names(&self, folder: &Path) -> Vec<String> {
        let top = folder.file_name().unwrap_or_default().to_string_lossy();
        let ways = |name: &str| [format!("{top}/{name}"), name.to_owned(), last_part(name).to_owned()];
        [ways(&self.name), ways(self.stem())].concat()
    }
}

fn last_part(name: &str) -> &str {
    name.rsplit('/').next().unwrap_or(name)
}

/// The files that each name may mean. A whole path means one file, even if it is another's last part.
fn index(folder: &Path, files: &[TextFile]) -> HashMap<String, Vec<usize>> {
    let mut index: HashMap<String, Vec<usize>> = HashMap::new();
    for (number, file) in files.iter().enumerate() {
        let keys: HashSet<String> = file.names(folder).iter().map(|name| path_key(name)).collect();
        keys.into_iter().for_each(|key| index.entry(key).or_default().push(number));
    }
    index.extend(files.iter().enumerate().map(|(number, file)| (path_key(&file.name), vec![number])));
    index
}

/// Every file that is not hidden, in order of name.
fn list(top: &Path) -> Result<Vec<TextFile>, Error> {
    let (mut files, mut seen, mut entries) = (Vec::new(), HashSet::new(), 0);
    let mut waiting = vec![(top.to_owned(), String::new())];
    while let Some((folder, prefix)) = waiting.pop() {
        let failed = |source| Error::Io { file: folder.clone(), source };
        // A link may lead back to a folder above it.
        if !seen.insert(folder.canonicalize().map_err(failed)?) {
            continue;
        }
        for entry in fs::read_dir(&folder).map_err(failed)? {
            entries += 1;
            if entries > MAX_ENTRIES {
                return Err(Error::TooManyFiles { folder: top.to_owned(), limit: MAX_ENTRIES });
            }
            let entry = entry.map_err(failed)?;
            let (path, name) = (entry.path(), entry.file_name().to_string_lossy().nfc().collect::<String>());
            if name.starts_with('.') {
                continue;
            }
            if path.is_dir() {
                waiting.push((path, format!("{prefix}{name}/")));
            } else {
                files.push(TextFile { path, name: format!("{prefix}{name}") });
            }
        }
    }
    files.sort_by(|a, b| a.name.cmp(&b.name));
    Ok(files)
}

//! Where a command's answer goes: one result type, printed as text or as JSON Lines.

use crate::{Problem, Problems, Result, json};
use indicatif::{ProgressBar, ProgressDrawTarget, ProgressStyle};
use serde::Serialize;
use std::fmt::{self, Display};
use std::io::{self, Write};
use std::time::Duration;

/// More problems than this are counted, not listed.
const LISTED_PROBLEMS: usize = 10;

/// A progress bar appears only once a task has taken this long.
const UNNOTICED: Duration = Duration::from_millis(500);

/// Appends a row to `buffer`. Workers use this to print in parallel.
pub fn render(json: bool, buffer: &mut Vec<u8>, row: &(impl Serialize + Display)) -> io::Result<()> {
    if json {
        json::append(buffer, row)?;
        buffer.write_all(b"\n")
    } else {
        writeln!(buffer, "{row}")
    }
}

/// What is said beside the answer, on stderr.
#[derive(Default)]
pub struct Remarks {
    notes: Vec<String>,
    pub problems: Problems,
}

impl Remarks {
    pub fn note(&mut self, note: impl Display) {
        self.notes.push(note.to_string());
    }

    /// Adds what was said of another target.
    pub fn absorb(&mut self, other: Self, target: &impl Display) {
        for problem in other.problems.list() {
            self.problems.report(problem.of(format_args!("in {target}")));
        }
        self.notes.extend(other.notes);
    }

    pub fn listed_problems(&self) -> Vec<String> {
        let mut lines: Vec<_> =
            self.problems.list().iter().take(LISTED_PROBLEMS).map(Problem::to_string).collect();
        if let more @ 1.. = self.problems.count() - lines.len() {
            lines.push(format!("and {more} more problems"));
        }
        lines
    }

    pub fn lines(&self) -> Vec<String> {
        let problems = self.listed_problems().into_iter().map(|problem| format!("incomplete: {problem}"));
        self.notes.iter().cloned().chain(problems).collect()
    }

    /// The lines before a failure: only the problems that it does not tell itself.
    pub fn lines_before(&self, failure: &str) -> Vec<String> {
        let others = self.listed_problems().into_iter().filter(|problem| problem != failure);
        others.map(|problem| format!("incomplete: {problem}")).collect()
    }
}

pub struct Out<'a> {
    pub json: bool,
    pub remarks: &'a mut Remarks,
    pub sink: &'a mut dyn Write,
    /// Off while a JVM is paused: a terminal can block.
    pub shows_progress: bool,
}

impl Out<'_> {
    pub fn row(&mut self, row: &(impl Serialize + Display)) -> Result<()> {
        if !self.json {
            return self.text(row);
        }
        self.json_row(row)
    }

    /// A row that only the JSON output has.
    pub fn json_row(&mut self, row: &impl Serialize) -> Result<()> {
        json::write(self.sink, row)?;
        Ok(self.sink.write_all(b"\n")?)
    }

    /// Rows whose cells end in tabs, aligned under `heading`.
    pub fn table<R: Serialize + Display>(
        &mut self,
        heading: &str,
        rows: impl IntoIterator<Item = R>,
    ) -> Result<()> {
        if self.json {
            for row in rows {
                self.row(&row)?;
            }
            return Ok(());
        }
        let mut rows = rows.into_iter().peekable();
        if rows.peek().is_none() {
            return Ok(());
        }
        let heading = if heading.is_empty() { None } else { Some(heading.to_owned()) };
        let lines = heading.into_iter().chain(rows.map(|row| row.to_string()));
        Ok(self.sink.write_all(aligned(lines).as_bytes())?)
    }

    /// A line that only the text output has.
    pub fn text(&mut self, line: impl Display) -> Result<()> {
        if !self.json {
            writeln!(self.sink, "{line}")?;
        }
        Ok(())
    }

    /// Rows that were rendered already.
    pub fn rendered(&mut self, rows: &[u8]) -> Result<()> {
        Ok(self.sink.write_all(rows)?)
    }

    /// The first rows of `all`, or all of them for JSON.
    pub fn limited<R: Serialize + Display>(&mut self, heading: &str, all: &[R], limit: Limit) -> Result<()> {
        self.first(heading, all[..limit.of(all.len(), self.json)].iter(), all.len())
    }

    /// The same for rows that are no table.
    pub fn each<R: Serialize + Display>(&mut self, all: &[R], cap: Cap) -> Result<()> {
        let shown = cap.of(all.len(), self.json);
        all[..shown].iter().try_for_each(|row| self.row(row))?;
        self.cut(all.len() - shown)
    }

    /// A table of some rows out of `count`.
    pub fn first<R: Serialize + Display>(
        &mut self,
        heading: &str,
        rows: impl ExactSizeIterator<Item = R>,
        count: usize,
    ) -> Result<()> {
        let rest = count - rows.len();
        self.table(heading, rows)?;
        self.cut(rest)
    }

    /// Says that `rest` more rows are not shown.
    pub fn cut(&mut self, rest: usize) -> Result<()> {
        if rest > 0 { self.text(more(rest)) } else { Ok(()) }
    }

    pub fn incomplete(&self, problem: impl Into<Problem>) {
        self.remarks.problems.report(problem);
    }

    /// The value, or `None` after reporting why there is none.
    pub fn tolerate<T>(&self, outcome: Result<T, impl Into<Problem>>) -> Option<T> {
        self.remarks.problems.tolerate(outcome)
    }

    pub fn lost(&self, problems: impl IntoIterator<Item: Into<Problem>>) {
        self.remarks.problems.report_all(problems);
    }

    /// A bar that appears on a terminal once a run has become long, and is gone when it is dropped.
    pub fn progress(&self) -> Progress {
        Progress::new(self.shows_progress)
    }
}

pub struct Progress(Option<ProgressBar>);

impl Progress {
    pub fn new(is_shown: bool) -> Self {
        Self(is_shown.then(ProgressBar::hidden))
    }

    /// Clears the bar, before anything is printed.
    pub fn finish(&self) {
        if let Some(bar) = &self.0 {
            bar.finish_and_clear();
        }
    }
}

impl crate::Progress for Progress {
    fn begin(&self, task: &'static str, total: u64) {
        if let Some(bar) = &self.0 {
            bar.set_message(task);
            bar.set_length(total);
            bar.set_position(0);
        }
    }

    fn advance(&self, done: u64) {
        let Some(bar) = &self.0 else { return };
        if bar.is_hidden() && bar.elapsed() > UNNOTICED {
            let style = ProgressStyle::with_template("{msg} {wide_bar} {percent}%");
            bar.set_style(style.unwrap_or_else(|_| ProgressStyle::default_bar()));
            bar.set_draw_target(ProgressDrawTarget::stderr());
        }
        bar.inc(done);
    }
}

/// How many rows the text shows.
#[derive(Clone, Copy, clap::Args)]
pub struct Limit {
    /// Show at most N rows of text; 0 shows all. JSON is always whole
    #[arg(long, value_name = "N", default_value_t = 50)]
    pub limit: usize,
}

impl Limit {
    pub fn of(self, count: usize, json: bool) -> usize {
        if json || self.limit == 0 { count } else { count.min(self.limit) }
    }
}

/// The same for a listing that is whole unless this is given.
#[derive(Clone, Copy, clap::Args)]
pub struct Cap {
    /// Show at most N rows of text; 0 shows all. JSON is always whole
    #[arg(long, value_name = "N", default_value_t = 0)]
    limit: usize,
}

/// Counts the rows of a listing that is printed as it is read.
pub struct Budget {
    room: usize,
    pub refused: usize,
}

impl Budget {
    pub fn admits(&mut self) -> bool {
        let has_room = self.room > 0;
        self.room -= usize::from(has_room);
        self.refused += usize::from(!has_room);
        has_room
    }

    /// The part of some rows that is shown. Each starts on a line that is not indented.
    pub fn part_of<'r>(&mut self, rows: &'r [u8]) -> &'r [u8] {
        if self.room == usize::MAX {
            return rows;
        }
        let starts = std::iter::once(0).chain(memchr::memchr_iter(b'\n', rows).map(|end| end + 1));
        let starts = starts.filter(|&start| rows.get(start).is_some_and(|&first| first != b' '));
        let refused = starts.filter(|_| !self.admits()).min();
        &rows[..refused.unwrap_or(rows.len())]
    }
}

impl Cap {
    pub fn budget(self, json: bool) -> Budget {
        Budget { room: self.of(usize::MAX, json), refused: 0 }
    }
    pub fn of(self, count: usize, json: bool) -> usize {
        Limit::from(self).of(count, json)
    }
}

impl From<Cap> for Limit {
    fn from(Cap { limit }: Cap) -> Self {
        Self { limit }
    }
}

pub fn more(count: usize) -> String {
    format!("… and {count} more; --limit 0 shows all")
}

/// Lines whose cells end in tabs, with the columns lined up.
pub fn aligned(lines: impl IntoIterator<Item = String>) -> String {
    let mut table = tabwriter::TabWriter::new(Vec::new()).minwidth(0);
    for line in lines {
        writeln!(table, "{line}").expect("a vector takes any write");
    }
    let bytes = table.into_inner().expect("a vector takes any write");
    String::from_utf8_lossy(&bytes).lines().flat_map(|line| [line.trim_end(), "\n"]).collect()
}

/// Shows a value that may be unknown.
pub struct Or<'a, T>(pub &'a Option<T>, pub &'static str);

impl<T: Display> Display for Or<'_, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0 {
            Some(value) => value.fmt(f),
            None => f.pad(self.1),
        }
    }
}

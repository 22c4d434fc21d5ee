//! The rows of counts of `-p` and `-s`.

use pmclog_format::Mode;

use super::Printer;
use crate::backend::Count;
use crate::cli::Options;
use crate::failure::Result;

const ROWS_PER_HEADING: usize = 256;

pub struct Rows<'a> {
    options: &'a Options,
    printer: Printer,
    previous: Vec<u64>,
    printed: usize,
}

impl<'a> Rows<'a> {
    /// `None` if nothing is counted, or if the counts go elsewhere.
    pub fn new(options: &'a Options, printer: Printer) -> Option<Self> {
        let is_stream_free = !options.stat && !options.analyses.top && !options.dumps();
        let has_columns = options.requests.iter().any(|request| !request.logs());
        (is_stream_free && has_columns).then_some(Self {
            options,
            printer,
            previous: Vec::new(),
            printed: 0,
        })
    }

    pub fn print(&mut self, counts: &[Count]) -> Result<()> {
        self.previous.resize(counts.len(), 0);
        let (mut heading, mut row) = ("# ".to_owned(), "  ".to_owned());
        for (count, previous) in counts.iter().zip(&mut self.previous) {
            let request = &self.options.requests[count.request];
            let mut title = match request.mode {
                Mode::SystemCounting => format!("s/{:02}/{}", count.cpu.unwrap_or(0), count.name),
                _ => format!("p/{}", count.name),
            };
            if !count.unit.name.is_empty() {
                title += &format!("({})", count.unit.name);
            }
            let digits = (f64::from(count.bits) / std::f64::consts::LOG2_10) as usize + 1;
            let width = title.len().max(digits);
            let since = std::mem::replace(previous, count.total);
            let value = if request.toggles.cumulative { count.total } else { count.total - since };
            let value = count.unit.format(value);
            heading += &format!("{title:>width$} ");
            row += &format!("{value:>width$} ");
        }
        let period = self.printer.height().map_or(ROWS_PER_HEADING, |height| height.max(2) - 1);
        let heading =
            if self.printed.is_multiple_of(period) { heading + "\n" } else { String::new() };
        self.printed += 1;
        self.printer.print(&format!("{heading}{row}\n"))
    }
}

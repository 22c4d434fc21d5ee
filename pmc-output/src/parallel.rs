//! Large results, made on all threads and written in order.

use std::io::{self, Write};

use rayon::prelude::*;

/// Writes what `render` makes of each of `parts`, in their order.
pub fn write_parts<T: Sync>(
    parts: &[T],
    render: impl Fn(&T, &mut Vec<u8>) + Sync,
    out: &mut dyn Write,
) -> io::Result<()> {
    let mut buffers = vec![Vec::new(); 4 * rayon::current_num_threads()];
    for batch in parts.chunks(buffers.len()) {
        buffers.par_iter_mut().zip(batch).for_each(|(buffer, part)| {
            buffer.clear();
            render(part, buffer);
        });
        buffers[..batch.len()].iter().try_for_each(|buffer| out.write_all(buffer))?;
    }
    Ok(())
}

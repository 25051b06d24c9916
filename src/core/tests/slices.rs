//! Bytes in memory as a file, for the tests and the fuzz targets.

use crate::proc::lines::Source;

impl Source for &[u8] {
    fn read(&mut self, buffer: &mut [u8]) -> usize {
        let taken = self.split_off(..self.len().min(buffer.len())).unwrap_or_default();
        buffer.iter_mut().zip(taken).for_each(|(to, from)| *to = *from);
        taken.len()
    }

    fn read_at<'a>(&self, offset: u64, buffer: &'a mut [u8]) -> &'a [u8] {
        let len = self.get(offset as usize..).unwrap_or_default().read(buffer);
        buffer.get(..len).unwrap_or_default()
    }
}

//! What the buffer pool keeps.

//! What the process takes from its machine: drivers, and a container's memory.

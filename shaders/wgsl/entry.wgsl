// Arithmetic on entries, which are complex if PARTS is 2. A real one has no second lane to work on.
//
// Prelude: T, PARTS, divide

alias Entry = vec2<T>;

fn from_real(value: T) -> Entry {
    return Entry(value, T(0));
}

fn conjugate(a: Entry) -> Entry {
    return Entry(a.x, -a.y);
}

fn times(a: Entry, b: Entry) -> Entry {
    if PARTS == 1u {
        return from_real(a.x * b.x);
    }
    return Entry(a.x * b.x - a.y * b.y, a.x * b.y + a.y * b.x);
}

fn square_of(a: Entry) -> T {
    return times(a, conjugate(a)).x;
}

fn size_of(a: Entry) -> T {
    return abs(a.x) + abs(a.y);
}

fn shrunk(a: Entry, by: T) -> Entry {
    if PARTS == 1u {
        return from_real(divide(a.x, by));
    }
    return Entry(divide(a.x, by), divide(a.y, by));
}

// The quotient, with no square that could overflow.
fn over(a: Entry, b: Entry) -> Entry {
    if PARTS == 1u {
        return shrunk(a, b.x);
    }
    let tamed = shrunk(b, size_of(b));
    return shrunk(times(shrunk(a, size_of(b)), conjugate(tamed)), square_of(tamed));
}

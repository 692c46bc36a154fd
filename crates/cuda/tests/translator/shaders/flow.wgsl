// Control flow, pointers, the order of evaluation, and what variables start as.

@group(0) @binding(0) var<storage, read_write> output: array<array<u32, 32>>;

struct Pair { low: u32, high: vec2<u32> }
const PRIMES = array(2u, 3u, 5u, 7u, 11u);
const CORNER = vec4(vec2(1u), 2u, 3u);
const PAIRS = array(Pair(1u, vec2(2u, 3u)), Pair());

var<private> row: u32;
var<private> written: u32;
var<private> counter = 10u;
var<private> history: array<Pair, 3>;

fn put(value: u32) {
    output[row][written] = value;
    written++;
}

fn next() -> u32 {
    counter += 1u;
    return counter;
}

fn swap(a: ptr<function, u32>, b: ptr<private, u32>) {
    let old = *a;
    *a = *b;
    *b = old;
}

fn first_factor(n: u32) -> u32 {
    var i = 0;
    loop {
        if i == 5 || n % PRIMES[i] == 0u {
            return u32(i);
        }
        i++;
    }
    return 99u;
}

fn kind(n: i32) -> u32 {
    switch n {
        case -1, 3: { return 1u; }
        case 4, default: { return 2u; }
        case 0: { return 3u; }
    }
}

fn loops(n: u32) {
    var sum = 0u;
    for (var i = 0u; i < n; i++) {
        var fresh: u32;
        fresh += i;
        if i % 3u == 1u { continue; }
        let square = fresh * fresh;
        for (var j = 0u; j < 4u; j++) {
            switch j {
                case 0u: { continue; }
                case 1u: { if i > 4u { break; } sum += 1000u; }
                default: { sum += square; }
            }
            sum += 1u;
        }
    }
    put(sum);

    var i = 0u;
    loop {
        let stride = i % 2u + 1u;
        if i % 4u == 0u { continue; }
        let twice = 2u * i;
        sum += twice;
        continuing {
            i += stride;
            break if i > n;
        }
    }
    put(sum);

    while next() % 5u != n % 5u {
        if counter % 2u == 0u { continue; }
        sum++;
    }
    put(sum);
}

fn order(n: u32) {
    put(counter + next() * 100u + counter * 10000u);
    put(u32(n > 3u && next() > 0u) + u32(n > 5u || next() > 0u) + counter * 4u);
    put(select(next(), next(), n > 2u) + counter);

    var slots = array(1u, 2u, 3u, 4u);
    slots[counter % 4u] = next();
    slots[next() % 4u] += next();
    var i = n % 4u;
    let slot = &slots[i];
    let before = *slot;
    i = (i + 1u) % 4u;
    *slot += 50u;
    swap(&i, &counter);
    history[counter % 3u].low = i;
    put(before + slots[0] + slots[1] * 7u + slots[2] * 49u + slots[3] * 343u);
    put(history[0].low + history[1].high.y);

    var v = CORNER;
    v[counter % 4u] += next();
    v = v.wzyx + vec4(v.yz, v.x, v[n % 4u]);
    put(dot(v, vec4(1u, 10u, 100u, 1000u)));
    var pair = PAIRS[n % 2u];
    pair = Pair(pair.high.y, vec2(pair.low, pair.high.x));
    put(pair.low + pair.high[n % 2u] * 10u + CORNER[n % 4u] * 100u);
}

@compute @workgroup_size(12)
fn main(@builtin(local_invocation_index) n: u32) {
    row = n;
    put(first_factor(n + 2u));
    put(kind(i32(n) - 2));
    loops(n);
    order(n);
}

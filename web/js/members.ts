type Class<T> = Function & { prototype: T };

/** Every `type` in `root`, by its dotted path. Each object, array, map or set is entered once. */
export function members<T>(root: unknown, type: Class<T>): Map<string, T> {
  const found = new Map<string, T>();
  const seen = new Set<object>();
  const visit = (value: unknown, path: string): void => {
    if (value instanceof type) {
      // Keys that hold dots can give two members one path.
      while (found.has(path)) path += "'";
      found.set(path, value as T);
      return;
    }
    if (typeof value !== "object" || value === null) return;
    if (ArrayBuffer.isView(value) || seen.has(value)) return;
    seen.add(value);
    const entries =
      value instanceof Map ? value : Object.entries(value instanceof Set ? [...value] : value);
    for (const [key, member] of entries) {
      if (typeof member === "object") visit(member, path ? `${path}.${String(key)}` : String(key));
    }
  };
  visit(root, "");
  return found;
}

type Class<T> = Function & { prototype: T };

/** Every `type` in `root`, by its dotted path through objects, arrays, maps and sets. */
export function members<T>(root: unknown, type: Class<T>): Map<string, T> {
  const found = new Map<string, T>();
  const ancestors = new Set<object>();
  const visit = (value: unknown, path: string): void => {
    if (value instanceof type) {
      // Keys that hold dots can give two members one path.
      while (found.has(path)) path += "'";
      found.set(path, value as T);
      return;
    }
    if (typeof value !== "object" || value === null) return;
    if (ArrayBuffer.isView(value) || ancestors.has(value)) return;
    ancestors.add(value);
    const entries =
      value instanceof Map ? value : Object.entries(value instanceof Set ? [...value] : value);
    for (const [key, member] of entries) {
      if (typeof member === "object") visit(member, path ? `${path}.${String(key)}` : String(key));
    }
    ancestors.delete(value);
  };
  visit(root, "");
  return found;
}

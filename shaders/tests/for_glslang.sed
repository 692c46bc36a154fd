# Rewrites the HLSL that Microsoft's compilers take and glslang does not.

# Zero as an array or a struct.
s/ = \(\w+(\[[0-9]+\])*\)0;/;/
s/return \((\w+)((\[[0-9]+\])*)\)0;/\1 zeros\2; return zeros;/

# glslang has no 64-bit integers. Vectors of one lane stand in, so that overloads stay apart.
s/(\w+)\.Load<(\w+)>\(/(\2)\1.Load(/g
s/\b(u?)int64_t\b/\1int1/g
s/\b(u?)int64_t/\1int/g

// Words that `situ/full` adds, by declaring them as keys of these. In `situ` there are none.

/** Each with its other spellings. */
export interface MoreDTypes {}
export interface MorePaddings {}
export interface MoreInterpolations {}

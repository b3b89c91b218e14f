/* C23's new keywords, for a compiler that has them only under other names. It comes before a source's first line, so it
 * includes none of the C library's headers: the source may yet define _GNU_SOURCE. */
#if defined(__clang__) ? __clang_major__ < 19 : __GNUC__ < 13
#include <stdalign.h>
#include <stdbool.h>
#define auto __auto_type
#define constexpr const
#define nullptr ((void *)0)
#define static_assert _Static_assert
#define thread_local _Thread_local
#define unreachable() __builtin_unreachable()
#endif

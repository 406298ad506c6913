/* Threads that share the short phases of one step, such as a round of boosting.
 *
 * A phase lasts microseconds, too few to wake a thread, so helpers spin between phases. The leader
 * takes tasks from the front and helpers from the back, which keeps each near the data it had last
 * time. The leader waits only for tasks that were taken: a helper that never comes costs nothing. */
#ifndef TL_TEAM_H
#define TL_TEAM_H

#include <stddef.h>

#include "portable.h"

#ifdef _WIN32
__declspec(dllimport) int __stdcall SwitchToThread(void);
#define tl_yield SwitchToThread
#else
#include <sched.h>
#define tl_yield sched_yield
#endif

/* Unlike portable.h's, these also order the memory around them. */
#ifdef _MSC_VER
#define tl_ordered_add(counter, n) _InterlockedExchangeAdd64((volatile __int64 *)(counter), (n))
#define tl_ordered_set(counter, n) _InterlockedExchange64((volatile __int64 *)(counter), (n))
#define tl_ordered_get(counter) tl_ordered_add(counter, 0)
#else
#define tl_ordered_add(counter, n) __atomic_fetch_add((counter), (n), __ATOMIC_ACQ_REL)
#define tl_ordered_set(counter, n) __atomic_store_n((counter), (n), __ATOMIC_RELEASE)
#define tl_ordered_get(counter) __atomic_load_n((counter), __ATOMIC_ACQUIRE)
#endif

enum { TL_DONE = 0, TL_STOPPED = -1, TL_NO_MEMORY = -2 };

/* Asks whether work may go on, which it may unless the answer is TL_STOPPED. */
typedef struct {
    int (*ask)(void *worker);
    void *worker;
} tl_poll;

/* `seat` numbers the thread, from 0 for the leader. */
typedef void (*tl_task)(void *context, ptrdiff_t number, int seat);

typedef struct {
    int64_t tickets; /* three fields: tasks taken from the front, from the back, and in all */
    tl_task task;
    void *context;
    ptrdiff_t first; /* the number of the front task */
    int64_t is_stopped, is_over;
    char apart[64]; /* what follows is in another cache line */
    int64_t finished, n_helpers;
    int n_seats;
    tl_poll poll;
} tl_team;

enum { TICKET_BITS = 21, TICKET_MASK = (1 << TICKET_BITS) - 1, MOST_TICKETS = TICKET_MASK / 2 };

static inline int64_t tickets_left(int64_t tickets) {
    return (tickets >> 2 * TICKET_BITS) - (tickets >> TICKET_BITS & TICKET_MASK) -
           (tickets & TICKET_MASK);
}

/* Spin for some microseconds, and then let any other thread have the core. */
static inline void wait_a_moment(int *spins) {
    if (*spins < 20000)
        ++*spins;
    else
        tl_yield();
}

static inline void tl_help(tl_team *team) {
    const int seat = 1 + (int)tl_ordered_add(&team->n_helpers, 1);
    int spins = 0;
    while (!tl_ordered_get(&team->is_over)) {
        if (tickets_left(tl_ordered_get(&team->tickets)) <= 0) {
            wait_a_moment(&spins);
            continue;
        }
        const int64_t tickets = tl_ordered_add(&team->tickets, (int64_t)1 << TICKET_BITS);
        if (tickets_left(tickets) <= 0) continue;
        const ptrdiff_t last = team->first + (tickets >> 2 * TICKET_BITS) - 1;
        if (!tl_ordered_get(&team->is_stopped))
            team->task(team->context, last - (tickets >> TICKET_BITS & TICKET_MASK), seat);
        tl_ordered_add(&team->finished, 1);
        spins = 0;
    }
}

static inline void lead(tl_team *team, ptrdiff_t number, int may_stop) {
    if (may_stop && !team->is_stopped && team->poll.ask(team->poll.worker) == TL_STOPPED)
        tl_ordered_set(&team->is_stopped, 1);
    if (!team->is_stopped) team->task(team->context, number, 0);
}

/* Run tasks 0 to count - 1. After TL_STOPPED, each was either finished or not begun. */
static inline int tl_share(tl_team *team, tl_task task, void *context, ptrdiff_t count,
                           int may_stop) {
    team->task = task;
    team->context = context;
    if (team->n_seats == 1 || count == 1) {
        for (ptrdiff_t number = 0; number < count; number++) lead(team, number, may_stop);
        return team->is_stopped ? TL_STOPPED : TL_DONE;
    }
    for (team->first = 0; team->first < count; team->first += MOST_TICKETS) {
        int64_t others = count - team->first, tickets;
        if (others > MOST_TICKETS) others = MOST_TICKETS;
        tl_ordered_set(&team->finished, 0);
        tl_ordered_set(&team->tickets, others << 2 * TICKET_BITS);
        for (; tickets_left(tickets = tl_ordered_add(&team->tickets, 1)) > 0; others--)
            lead(team, team->first + (tickets & TICKET_MASK), may_stop);
        for (int spins = 0; tl_ordered_get(&team->finished) < others;) wait_a_moment(&spins);
    }
    return team->is_stopped ? TL_STOPPED : TL_DONE;
}

#endif

#include "daemon/keepalive.h"

#include "base/clock.h"
#include "daemon/ending.h"
#include "daemon/qp.h"

/* An application chooses the interval, and must not keep the control thread busy by that. */
#define SHORTEST_INTERVAL (100 * MILLISECOND)

static void set_alarm(struct qp *qp, uint64_t deadline)
{
	loop_set_alarm(&qp_daemon(qp)->loop, &qp->keepalive.alarm, deadline);
}

static void await_next(struct qp *qp)
{
	set_alarm(qp, clock_now() + MAX(qp->settings.keepalive, SHORTEST_INTERVAL));
}

/* Until the peer has owned up to its QP, a denial may only mean that it is late. */
static void on_due(struct alarm *alarm)
{
	struct qp *qp = CONTAINER_OF(alarm, struct qp, keepalive.alarm);
	struct legs *legs = qp->legs;
	uint64_t now = clock_now();

	if (legs->confirmed_at && legs->denied_at > legs->confirmed_at) {
		ending_by_peer(qp, MROCE_EVENT_PEER_LOST, "the peer no longer has its QP");
		return;
	}
	if (legs->confirmed_at >= qp->keepalive.asking_since)
		qp->keepalive.asking_since = now;
	if (now - qp->keepalive.asking_since > settings_patience(&qp->settings)) {
		ending_by_peer(qp, MROCE_EVENT_PEER_LOST, "the peer's QP answers no echo");
		return;
	}
	legs_ask(legs, qp->terms.number, qp->endpoint.terms.peer_number);
	await_next(qp);
}

void keepalive_start(struct qp *qp)
{
	if (qp->connection || qp->state != MROCE_QP_CONNECTED)
		return;
	keepalive_stop(qp);
	legs_stop_proving(qp->legs);
	if (!qp->settings.keepalive)
		return;
	qp->keepalive.alarm.on_due = on_due;
	qp->keepalive.asking_since = 0;
	await_next(qp);
}

void keepalive_stop(struct qp *qp)
{
	set_alarm(qp, NEVER);
}

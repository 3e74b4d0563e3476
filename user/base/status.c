#include "base/status.h"

#include "mroce/mroce.h"

static const char *const messages[] = {
	[MROCE_STATUS_SUCCESS] = "success",
	[MROCE_STATUS_FLUSHED] = "flushed, because its tag or QP failed or was closed",
	[MROCE_STATUS_COMPLETE_FLUSHED] =
		"delivered, but flushed because an earlier request failed",
	[MROCE_STATUS_LOCAL_LENGTH] = "the message was too long for the QP or the receive",
	[MROCE_STATUS_LOCAL_PROTECTION] =
		"a request's own key did not allow its buffer, or that was unmapped",
	[MROCE_STATUS_LOCAL_OPERATION] =
		"a request was malformed, or the daemon had no memory for it",
	[MROCE_STATUS_REMOTE_INVALID] =
		"the peer found a request invalid, or too long for its receive",
	[MROCE_STATUS_REMOTE_ACCESS] = "the peer refused a request's remote key or range",
	[MROCE_STATUS_REMOTE_OPERATION] = "the peer's tag has failed, or its receive was unusable",
	[MROCE_STATUS_RETRY_EXCEEDED] =
		"the peer did not acknowledge; check the link, its MTU, and filters on UDP",
	[MROCE_STATUS_RNR_RETRY_EXCEEDED] =
		"the peer posted no receive within rnr_timeout, or had no QP within hrnr_timeout",
	[MROCE_STATUS_TIMEOUT] = "a request did not finish within work_timeout",
	[MROCE_STATUS_BAD_RESPONSE] = "the peer's response did not fit its Read or atomic",
	[MROCE_STATUS_BAD_INVALIDATE] = "a Send named a key that it may not invalidate",
};

const char *status_message(uint32_t status)
{
	return status < ARRAY_LENGTH(messages) ? messages[status] : "unknown status";
}

/*
 * The memory budget for calls and replies.
 *
 * Each connection has an account, which may always hold RPC_ACCOUNT_FLOOR. Beyond that it draws on
 * the one budget. Below WATERMARK_BUSY anyone may, and how far an account may then fill the budget
 * depends on its host and on whether it is slow, which is to say that it has lately kept a buffer,
 * or waited for one, for more than a second:
 *
 *   WATERMARK_LIMIT    its host holds little, and it is not slow
 *   WATERMARK_RESERVE  its host is within its fair share; or it is not slow and has no large buffer
 *   WATERMARK_SCARCE   any other
 *
 * So hosts end up with equal shares, and a crowd of slow peers leaves room for a prompt one. Slow
 * accounts get buffers in turn, so that none can take back at once what it has just freed.
 *
 * Any thread may call anything here.
 */
#pragma once

#include "rpc/mem/peer_quota.h"

#define RPC_MAX_PAYLOAD	  (1 * MiB)		      /* the largest READ or WRITE */
#define RPC_MAX_MESSAGE	  (RPC_MAX_PAYLOAD + 4 * KiB) /* the largest call or reply */
#define RPC_ACCOUNT_FLOOR (32 * KiB)

struct rpc_account {
	atomic_size_t held;
	struct peer_quota *host; /* NULL if it is shared by many */

	/* Private. */
	atomic_size_t wanted; /* the size of a buffer that was refused, until one is granted */
	_Atomic int64_t refused_at, slow_until;
	atomic_bool has_turn;
};

/* Whether the budget would let @account hold @size more. */
bool rpc_account_allows(const struct rpc_account *account, size_t size);

/* As rpc_account_allows(), for a buffer. A refusal is remembered for rpc_account_offer_turn(). */
bool rpc_account_asks(struct rpc_account *account, size_t size);

/*
 * For whoever goes through the waiting accounts in order. Returns whether @account should ask
 * again now, beside the *@promised bytes that those before it will ask for, and adds its own.
 */
bool rpc_account_offer_turn(struct rpc_account *account, size_t *promised);

/* Records that @account has kept or awaited a buffer ever @since, a time on clock_ms(). */
void rpc_account_note_delay(struct rpc_account *account, int64_t since);

/* Records memory that is already held, allowed or not. */
void rpc_account_charge(struct rpc_account *account, size_t size);
void rpc_account_credit(struct rpc_account *account, size_t size);

/* Bytes drawn from the budget now. */
size_t rpc_budget_used(void);

/* Whether @account draws on the budget at a time when others may be waiting for it. */
bool rpc_account_holds_scarce_memory(const struct rpc_account *account);

/* How far each account may fill the memory budget. The rules are in budget.h. */
#include "rpc/mem/budget.h"

enum {
	SLOW_AFTER_MS = 1000,
	SLOW_FOR_MS = 10000,
};

/* Only this is drawn from the budget, so a few small calls touch no shared cache line. */
static size_t above_floor(size_t held)
{
	return held > RPC_ACCOUNT_FLOOR ? held - RPC_ACCOUNT_FLOOR : 0;
}

static bool fits_below(enum rpc_watermark mark, size_t size)
{
	return rpc_budget_used() + size <= rpc_watermark(RPC_BUFFERS, mark);
}

static bool is_open_to_all(const struct rpc_account *account, size_t size)
{
	return account->held + size <= RPC_ACCOUNT_FLOOR || fits_below(WATERMARK_BUSY, size);
}

static bool is_slow(const struct rpc_account *account)
{
	return clock_ms() < account->slow_until;
}

static enum rpc_watermark ceiling_for(const struct rpc_account *account, size_t size)
{
	size_t own = account->held, held = MAX(peer_quota_held(account->host, RPC_BUFFERS), own);
	bool prompt = !is_slow(account);

	if (prompt && own < RPC_MAX_MESSAGE)
		return peer_quota_holds_little(account->host, RPC_BUFFERS) ? WATERMARK_LIMIT
									   : WATERMARK_RESERVE;
	return held + size <= peer_quota_fair_share(RPC_BUFFERS) ? WATERMARK_RESERVE
								 : WATERMARK_SCARCE;
}

/* @ahead is what others are about to take. */
static bool has_room(const struct rpc_account *account, size_t size, size_t ahead)
{
	if (fits_below(WATERMARK_SCARCE, ahead + size))
		return true;
	return fits_below(ceiling_for(account, size), ahead + size);
}

bool rpc_account_allows(const struct rpc_account *account, size_t size)
{
	return is_open_to_all(account, size) || has_room(account, size, 0);
}

void rpc_account_note_delay(struct rpc_account *account, int64_t since)
{
	int64_t now = clock_ms();

	if (unlikely(now - since > SLOW_AFTER_MS))
		account->slow_until = now + SLOW_FOR_MS;
}

/* A datagram socket's account has no host. Its calls are dropped, and cannot await a turn. */
static bool must_await_turn(const struct rpc_account *account, size_t size)
{
	return size > RPC_ACCOUNT_FLOOR && account->host && !account->has_turn && is_slow(account);
}

bool rpc_account_asks(struct rpc_account *account, size_t size)
{
	bool granted = is_open_to_all(account, size) ||
		       (!must_await_turn(account, size) && has_room(account, size, 0));

	if (!granted && !account->wanted)
		account->refused_at = clock_ms();
	if (!granted || unlikely(account->wanted && size >= account->wanted)) {
		account->wanted = granted ? 0 : size;
		account->has_turn = false;
	}
	return granted;
}

bool rpc_account_offer_turn(struct rpc_account *account, size_t *promised)
{
	size_t wanted = account->wanted;

	if (!wanted)
		return true;
	rpc_account_note_delay(account, account->refused_at);
	if (!has_room(account, wanted, *promised))
		return false;
	*promised += wanted;
	account->has_turn = true;
	return true;
}

void rpc_account_charge(struct rpc_account *account, size_t size)
{
	size_t held = atomic_fetch_add(&account->held, size);

	if (held + size > RPC_ACCOUNT_FLOOR)
		peer_quota_charge(account->host, RPC_BUFFERS,
				  above_floor(held + size) - above_floor(held));
}

void rpc_account_credit(struct rpc_account *account, size_t size)
{
	size_t held = atomic_fetch_sub(&account->held, size);

	if (held > RPC_ACCOUNT_FLOOR)
		peer_quota_credit(account->host, RPC_BUFFERS,
				  above_floor(held) - above_floor(held - size));
}

size_t rpc_budget_used(void)
{
	return rpc_resource_used(RPC_BUFFERS);
}

bool rpc_account_holds_scarce_memory(const struct rpc_account *account)
{
	return account->held > RPC_ACCOUNT_FLOOR && !fits_below(WATERMARK_SCARCE, RPC_MAX_MESSAGE);
}

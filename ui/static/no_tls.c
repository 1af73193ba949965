// libmicrohttpd starts and ends GnuTLS even if no server uses it. The static program has none.

int gnutls_global_init(void);
void gnutls_global_deinit(void);

int gnutls_global_init(void)
{
    return 0;
}

void gnutls_global_deinit(void)
{
}
